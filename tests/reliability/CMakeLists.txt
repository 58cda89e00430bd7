find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Short forms on the CPU, in which nothing depends on speed.
function(add_reliability_test name)
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py
                                --device cpu ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT UPSWEEP_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

# The first 16 calls must end well within the seconds, under a sanitizer too.
add_reliability_test(overload --untimed --factor 100 --seconds 2 --large-mib 8 --max-calls 16)
add_reliability_test(leaks --calls 2000 --kills 1 --large-mib 16)
add_reliability_test(soak --seconds 4 --large-mib 8)
add_reliability_test(replicas --calls 50)
