find_package(GTest CONFIG REQUIRED)

# Registers upsweep-NAME-test twice, so that its GPU half shows as skipped where there is no GPU.
function(add_backend_tests name)
  add_test(NAME ${name}-cpu COMMAND upsweep-${name}-test --gtest_brief=1 --gtest_filter=-*Gpu*)
  add_test(NAME ${name}-gpu COMMAND upsweep-${name}-test --gtest_brief=1 --gtest_filter=*Gpu*)
  set_tests_properties(${name}-gpu PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped\nno GPU")
endfunction()

add_subdirectory(kernels)
add_subdirectory(server)
add_subdirectory(program)
add_subdirectory(client)
add_subdirectory(load)
add_subdirectory(reliability)
add_subdirectory(fuzz)

# These would show a sanitizer nothing new.
if(NOT UPSWEEP_SANITIZE)
  add_subdirectory(deploy)
  add_subdirectory(package)
  add_subdirectory(python)
endif()
