# What needs no server, apart so that tests can link it.
add_library(upsweep_load_model STATIC distribution.cc problem.cc schedule.cc)
target_include_directories(upsweep_load_model PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(upsweep_load_model PUBLIC upsweep::tensor absl::str_format absl::time)

add_library(
  upsweep_load STATIC
  command.cc
  driver.cc
  report_chart.cc
  report_json.cc
  report_text.cc
  run.cc
  tally.cc
  timetable.cc
  workload.cc)
target_link_libraries(upsweep_load PRIVATE upsweep_load_model upsweep_cli_common)
