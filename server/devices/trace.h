#ifndef UPSWEEP_SERVER_DEVICES_TRACE_H_
#define UPSWEEP_SERVER_DEVICES_TRACE_H_

#if UPSWEEP_HAS_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

namespace upsweep::server {

// An NVTX range on this thread, for Nsight Systems. Without a profiler it costs a branch.
class TraceRange {
 public:
#if UPSWEEP_HAS_CUDA
  explicit TraceRange(const char* name) { nvtxRangePushA(name); }
  ~TraceRange() { nvtxRangePop(); }
#else
  explicit TraceRange(const char* /*name*/) {}
#endif
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_DEVICES_TRACE_H_
