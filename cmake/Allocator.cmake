# gRPC allocates on one thread and frees on another, which glibc's allocator does slowly. So the
# programs link upsweep_allocator. The libraries leave that choice to their users.
add_library(upsweep_allocator INTERFACE)
if(NOT UPSWEEP_SANITIZE)
  find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
  target_link_libraries(upsweep_allocator INTERFACE ${JEMALLOC_LIBRARY})
endif()
