set(work ${PROJECT_BINARY_DIR}/python)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_test(NAME python-setup COMMAND ${here}/setup.sh ${work})
set_tests_properties(python-setup PROPERTIES FIXTURES_SETUP python)

add_test(NAME python COMMAND ${work}/env/bin/python3 -m pytest ${here})
add_test(NAME python-wheel COMMAND ${here}/install.sh ${work} wheel)
add_test(NAME python-git COMMAND ${here}/install.sh ${work} git)
set_tests_properties(python python-wheel python-git PROPERTIES
  FIXTURES_REQUIRED python ENVIRONMENT UPSWEEP_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
