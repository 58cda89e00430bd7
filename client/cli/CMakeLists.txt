find_package(CLI11 CONFIG REQUIRED)

# Reading and writing files, apart from the commands so that tests can link it.
add_library(
  upsweep_cli_files STATIC
  csv_layout.cc
  csv_reader.cc
  csv_tokenizer.cc
  csv_writer.cc
  dataset.cc
  input_file.cc
  messages.cc
  npy.cc
  number.cc
  output_files.cc
  table.cc)
target_include_directories(upsweep_cli_files PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(upsweep_cli_files PUBLIC upsweep::client absl::cleanup absl::str_format)

add_executable(upsweep_cli backend.cc histogram_command.cc info_command.cc main.cc
                           private_server.cc scan_command.cc)
set_target_properties(upsweep_cli PROPERTIES OUTPUT_NAME upsweep)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS
                                               UPSWEEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(upsweep_cli PRIVATE upsweep_cli_files CLI11::CLI11)
