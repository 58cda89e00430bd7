find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# Everything below the rpc layer. It links neither gRPC nor protobuf.
add_library(upsweep_engine STATIC
  admission.cc
  batcher.cc
  devices/cpu_device.cc
  devices/open_devices.cc
  engine.cc
  executor.cc
  job_builder.cc
  join.cc
  numbers.cc
  steps.cc
  worker.cc)
if(UPSWEEP_CUDA)
  target_sources(upsweep_engine PRIVATE devices/cuda_device.cc devices/cuda_stream.cc)
else()
  target_sources(upsweep_engine PRIVATE devices/no_cuda.cc)
endif()
target_include_directories(upsweep_engine PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(upsweep_engine PUBLIC upsweep::kernels spdlog::spdlog)

add_library(upsweep_rpc STATIC
  metrics.cc
  rpc/decode.cc
  rpc/encode.cc
  rpc/rpc_server.cc
  rpc/service.cc
  rpc/tensors.cc)
target_compile_definitions(upsweep_rpc PUBLIC UPSWEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(upsweep_rpc
  PUBLIC upsweep_engine upsweep::proto prometheus-cpp::pull
  PRIVATE upsweep_health_proto gRPC::grpc++_reflection)

add_executable(upsweep-server address.cc flags.cc main.cc)
target_link_libraries(upsweep-server PRIVATE upsweep_rpc absl::cleanup CLI11::CLI11)
