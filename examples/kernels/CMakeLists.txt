# A project of its own, which uses the installed package.
cmake_minimum_required(VERSION 3.25)
project(reservoir LANGUAGES CXX)

find_package(upsweep 0.1 CONFIG REQUIRED)

add_executable(on-cpu on_cpu.cc)
target_link_libraries(on-cpu PRIVATE upsweep::kernels)

# Earlier versions cannot ask nvcc for C++20.
if(upsweep_HAS_CUDA AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.25.2)
  enable_language(CUDA)
  add_executable(on-gpu on_gpu.cu)
  target_compile_features(on-gpu PRIVATE cuda_std_20)
  target_link_libraries(on-gpu PRIVATE upsweep::kernels)
endif()
