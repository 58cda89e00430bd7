add_executable(upsweep-program-test machine_test.cc telemetry_test.cc tokens_test.cc)
target_link_libraries(upsweep-program-test PRIVATE upsweep_program GTest::gmock GTest::gtest_main)
target_compile_options(upsweep-program-test PRIVATE -O0)
add_test(NAME program COMMAND upsweep-program-test --gtest_brief=1)

# The end-to-end tests run it.
add_executable(upsweep-faulty-server faulty_server.cc)
target_link_libraries(upsweep-faulty-server PRIVATE upsweep_program)
