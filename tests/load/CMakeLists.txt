add_executable(upsweep-load-test load_test.cc)
target_link_libraries(upsweep-load-test PRIVATE upsweep_load_model GTest::gtest_main)
add_test(NAME load COMMAND upsweep-load-test --gtest_brief=1)
