# The CMake package `upsweep`, whose components can be installed together or alone.

include(CMakePackageConfigHelpers)
configure_file(${CMAKE_CURRENT_LIST_DIR}/upsweep-config.cmake.in upsweep-config.cmake @ONLY)
write_basic_package_version_file(upsweep-config-version.cmake COMPATIBILITY SameMinorVersion)

# Installs libraries as a component. The target upsweep_NAME becomes upsweep::NAME.
function(install_component component)
  foreach(target IN LISTS ARGN)
    string(REPLACE upsweep_ "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  set(folder lib/cmake/upsweep)
  install(TARGETS ${ARGN} EXPORT upsweep-${component} ARCHIVE DESTINATION lib COMPONENT ${component})
  install(EXPORT upsweep-${component} NAMESPACE upsweep:: DESTINATION ${folder}
          COMPONENT ${component})
  install(FILES ${PROJECT_BINARY_DIR}/upsweep-config.cmake
                ${PROJECT_BINARY_DIR}/upsweep-config-version.cmake
          DESTINATION ${folder} COMPONENT ${component})
endfunction()
