add_executable(upsweep-load-test load_test.cc)
target_link_libraries(upsweep-load-test PRIVATE upsweep_load_model GTest::gtest_main)
add_test(NAME load COMMAND upsweep-load-test --gtest_brief=1)

# The benchmarks are not built with a sanitizer.
if(UPSWEEP_SANITIZE)
  return()
endif()

# Shows that every row can be measured, but for the one that needs PyTorch. No speed is judged.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME wire COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/bench/wire.py --device cpu
                           --large-mib 2 --seconds 0.4 many single tcp shared resident beside stream)
set_tests_properties(wire PROPERTIES ENVIRONMENT UPSWEEP_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
