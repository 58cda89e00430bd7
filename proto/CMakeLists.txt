find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  # Debian's protobuf ships no CMake package of its own.
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)

set(generated)
foreach(name IN ITEMS tensor execution scan histogram upsweep)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/upsweep/v1/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(service_flags)
  if(name STREQUAL "upsweep")
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(service_flags --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
                      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${service_flags} upsweep/v1/${name}.proto
    DEPENDS upsweep/v1/${name}.proto
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

add_library(upsweep_proto STATIC ${generated})
add_library(upsweep::proto ALIAS upsweep_proto)
target_include_directories(upsweep_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(upsweep_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_compile_options(upsweep_proto PRIVATE -w)
