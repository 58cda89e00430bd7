find_package(prometheus-cpp CONFIG REQUIRED)
find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)
  # Debian's ships no CMake package.
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
elseif(NOT HTTPLIB_IS_COMPILED)
  # As a header, it can leave out TLS, compression and their libraries.
  set_target_properties(httplib::httplib PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS "" INTERFACE_LINK_LIBRARIES Threads::Threads)
endif()

add_library(upsweep_telemetry STATIC
  call_metrics.cc
  grpc_log.cc
  http_endpoint.cc
  log.cc
  process.cc
  telemetry.cc)
target_include_directories(upsweep_telemetry PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(upsweep_telemetry PUBLIC UPSWEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(upsweep_telemetry
  PUBLIC upsweep::kernels prometheus-cpp::core spdlog::spdlog
  PRIVATE absl::time gRPC::gpr httplib::httplib upsweep::proto)
if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  target_compile_definitions(upsweep_telemetry PRIVATE UPSWEEP_GRPC_LOGS_TO_ABSEIL=1)
  target_link_libraries(upsweep_telemetry PRIVATE
    absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()
# The HTTP library is slow to optimise, and gains nothing by it here.
set_source_files_properties(http_endpoint.cc PROPERTIES COMPILE_OPTIONS -O0)
