find_package(OpenSSL 3 REQUIRED)

add_library(upsweep_access STATIC access.cc tls.cc tokens.cc watched_files.cc)
target_link_libraries(upsweep_access PUBLIC upsweep_telemetry PRIVATE gRPC::grpc++ OpenSSL::SSL)
