# A project of its own, which gets the client from a git URL if it is given one, or else installed.
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES CXX)

if(UPSWEEP_URL)
  include(FetchContent)
  FetchContent_Declare(upsweep GIT_REPOSITORY ${UPSWEEP_URL} GIT_TAG main)
  FetchContent_MakeAvailable(upsweep)
else()
  find_package(upsweep 0.1 CONFIG REQUIRED COMPONENTS client)
endif()

add_executable(app example.cc)
target_link_libraries(app PRIVATE upsweep::client)
