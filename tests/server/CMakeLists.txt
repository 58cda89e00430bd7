add_executable(upsweep-server-test engine_test.cc rpc_test.cc)
target_link_libraries(upsweep-server-test PRIVATE upsweep_rpc upsweep_test_support)
add_backend_tests(server)
