find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)

add_library(upsweep_test_support STATIC
  backends.cc
  histogram_case.cc
  scan_case.cc
  scan_reference.cc
  tensors.cc)
target_include_directories(upsweep_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(upsweep_test_support SYSTEM PUBLIC ${MPFR_INCLUDE_DIR})
target_link_libraries(upsweep_test_support PUBLIC
  upsweep::kernels GTest::gmock GTest::gtest_main ${MPFR_LIBRARY})
target_compile_options(upsweep_test_support PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-O1>")

add_executable(upsweep-kernels-test
  brake_test.cc
  cells_test.cc
  compress_test.cc
  elementwise_test.cc
  groups_test.cc
  histogram_test.cc
  huge_test.cc
  quantile_test.cc
  rolling_test.cc
  scan_cases_test.cc
  scan_property_test.cc
  scan_table_test.cc
  search_test.cc
  take_test.cc term_test.cc)
if(UPSWEEP_CUDA)
  target_sources(upsweep-kernels-test PRIVATE count_layout_test.cu fast_math.cu fast_math_test.cc)
  set_source_files_properties(fast_math.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)
endif()
target_link_libraries(upsweep-kernels-test PRIVATE upsweep_test_support)

add_backend_tests(kernels)
