# Most of a file's time goes to the headers of gRPC, protobuf and Abseil, so the sources of each
# target from here on are compiled as one. Their file-local names must differ.
option(UPSWEEP_UNITY "Compile each target as one translation unit" ON)
set(CMAKE_UNITY_BUILD ${UPSWEEP_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# GCC takes an included source for a header, and then sees falsely into Abseil's inlined vector.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage;-Wno-uninitialized>")
