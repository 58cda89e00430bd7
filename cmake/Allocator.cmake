# gRPC allocates on one thread and frees on another, which glibc's allocator does slowly. So the
# programs link upsweep_allocator. The libraries leave that choice to their users.
add_library(upsweep_allocator OBJECT ${CMAKE_CURRENT_LIST_DIR}/allocator_options.cc)
if(NOT UPSWEEP_SANITIZE)
  find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
  target_link_libraries(upsweep_allocator PUBLIC ${JEMALLOC_LIBRARY})
endif()
