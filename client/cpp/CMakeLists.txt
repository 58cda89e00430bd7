add_library(upsweep_client STATIC src/address.cc src/client.cc src/names.cc src/tensor.cc
                                  src/wire.cc)
add_library(upsweep::client ALIAS upsweep_client)
target_compile_features(upsweep_client PUBLIC cxx_std_20)
target_include_directories(upsweep_client PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(
  upsweep_client
  PUBLIC absl::status absl::statusor absl::strings absl::time
  PRIVATE upsweep::proto absl::synchronization)
