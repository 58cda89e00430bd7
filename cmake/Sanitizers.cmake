# UPSWEEP_SANITIZE=address (with undefined behaviour, and the fuzzers) or thread.

if(UPSWEEP_SANITIZE STREQUAL address)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
elseif(UPSWEEP_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "UPSWEEP_SANITIZE is '${UPSWEEP_SANITIZE}', but must be address or thread")
endif()

add_compile_options(${sanitizers} -g1 -fno-omit-frame-pointer)
add_link_options(${sanitizers})
# The standard containers check their indices too.
add_compile_definitions(_GLIBCXX_ASSERTIONS UPSWEEP_PORTABLE_ONLY)
