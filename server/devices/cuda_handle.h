#ifndef UPSWEEP_SERVER_DEVICES_CUDA_HANDLE_H_
#define UPSWEEP_SERVER_DEVICES_CUDA_HANDLE_H_

#include <cuda_runtime_api.h>

#include "upsweep/kernels/cuda/runtime.h"
#include "upsweep/kernels/status_macros.h"

#define UPSWEEP_RETURN_IF_CUDA_ERROR(call) \
  UPSWEEP_RETURN_IF_ERROR(::upsweep::kernels::cuda::ToStatus(call))

namespace upsweep::server {

// Owns something that the CUDA runtime made.
template <class Handle, cudaError_t (*kDestroy)(Handle)>
class CudaHandle {
 public:
  CudaHandle() = default;
  CudaHandle(const CudaHandle&) = delete;
  CudaHandle& operator=(const CudaHandle&) = delete;
  ~CudaHandle() {
    if (handle_ != nullptr) kDestroy(handle_);
  }

  Handle get() const { return handle_; }
  // For the call that makes it.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_DEVICES_CUDA_HANDLE_H_
