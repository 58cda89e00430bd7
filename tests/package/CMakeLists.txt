set(example ${PROJECT_SOURCE_DIR}/examples/kernels)
add_test(NAME kernels-package
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${example}
          -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})

# Built here too, so that they are linted and can go to a GPU machine in the bundle.
add_executable(upsweep-cpu-example-test ${example}/on_cpu.cc)
target_link_libraries(upsweep-cpu-example-test PRIVATE upsweep::kernels)
add_test(NAME kernels-example-cpu COMMAND upsweep-cpu-example-test)

if(UPSWEEP_CUDA)
  add_executable(upsweep-gpu-example-test ${example}/on_gpu.cu)
  target_link_libraries(upsweep-gpu-example-test PRIVATE upsweep::kernels)
  add_test(NAME kernels-example-gpu COMMAND upsweep-gpu-example-test)
  set_tests_properties(kernels-example-gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

foreach(way installed fetched)
  add_test(NAME client-package-${way}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-client.sh ${way} ${PROJECT_SOURCE_DIR}
            ${PROJECT_BINARY_DIR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  set_tests_properties(client-package-${way} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
