# Headers are included as upsweep/kernels/..., both here and once installed.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/upsweep)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/include/upsweep/kernels
     SYMBOLIC)

find_package(ZLIB REQUIRED)

add_library(upsweep_kernels STATIC
  brake.cc
  cells/cells.cc
  compress/compress.cc
  copy/copy.cc
  cpu/parallel.cc
  cpu/runs.cc
  elementwise/elementwise.cc
  environment.cc
  group/grouping.cc
  group/scan.cc
  group/sort.cc
  histogram/cpu.cc
  histogram/histogram.cc
  quantile/cpu.cc
  quantile/quantile.cc
  quantile/rounds.cc
  rolling/rolling.cc
  scan/planner.cc
  scan/scan.cc
  search/search.cc
  state/format.cc
  state/histogram.cc
  state/link.cc
  state/rolling.cc
  state/scan.cc
  state/stretches.cc
  take/take.cc
  tensor.cc
  term/term.cc)
add_library(upsweep::kernels ALIAS upsweep_kernels)
target_include_directories(upsweep_kernels PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(upsweep_kernels PUBLIC
  absl::function_ref absl::inlined_vector absl::span absl::status absl::statusor
  absl::str_format absl::strings Threads::Threads)
target_link_libraries(upsweep_kernels PRIVATE ZLIB::ZLIB)
target_compile_features(upsweep_kernels PUBLIC cxx_std_20)

# The same bits on every device: each operation is rounded as written, and FMAs are explicit.
target_compile_options(upsweep_kernels
  PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>"
         "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off>"
  PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-trapping-math;-fno-math-errno>")

set(shards 18)
target_compile_definitions(upsweep_kernels
  PUBLIC UPSWEEP_HAS_CUDA=$<BOOL:${UPSWEEP_CUDA}>
  PRIVATE UPSWEEP_SHARDS=${shards})

function(add_shards folder backend header extension)
  math(EXPR last "${shards} - 1")
  foreach(shard RANGE ${last})
    configure_file(scan/shard.in ${folder}_shard_${shard}.${extension} @ONLY)
    target_sources(upsweep_kernels PRIVATE
      ${CMAKE_CURRENT_BINARY_DIR}/${folder}_shard_${shard}.${extension})
  endforeach()
endfunction()

add_shards(cpu kCpu scan/cpu/scan.h cc)
if(UPSWEEP_CUDA)
  add_shards(cuda kCuda scan/cuda/scan.cuh cu)
  target_sources(upsweep_kernels PRIVATE
    cells/cuda.cu
    compress/cuda.cu
    copy/cuda.cu
    cuda/runtime.cc
    elementwise/cuda.cu
    group/cuda.cu
    histogram/cuda/count.cu
    histogram/cuda/run.cu
    histogram/cuda/tally.cu
    quantile/cuda.cu
    rolling/cuda.cu
    search/cuda.cu
    state/cuda.cu
    take/cuda.cu
    term/cuda.cu)
  target_link_libraries(upsweep_kernels PUBLIC CUDA::cudart_static)

  # A switch on a type becomes one jump, rather than a tree of branches in every batch. It is not
  # for all files, as it makes the joint histogram's kernel spill.
  get_target_property(jumping upsweep_kernels SOURCES)
  list(FILTER jumping INCLUDE REGEX "cuda_shard_|histogram/cuda/")
  set_source_files_properties(${jumping} PROPERTIES COMPILE_OPTIONS --jump-table-density=10)
endif()

install_component(kernels upsweep_kernels)
install(DIRECTORY ./ DESTINATION include/upsweep/kernels COMPONENT kernels
        FILES_MATCHING PATTERN "*.h" PATTERN "*.cuh")
