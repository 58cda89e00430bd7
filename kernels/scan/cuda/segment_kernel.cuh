// A thread for several short segments of a strand, in any layout.
//
// Such a bundle is staged 32 elements at a time, wherever its lines start. Neighbouring threads
// have the same bundle of different strands, and so go through its lines in step.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_SEGMENT_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_SEGMENT_KERNEL_CUH_

#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/leaf_stage.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Goes through the lines of a bundle in scan order. Its positions count from the bundle's start.
class Bundle {
 public:
  // Of segments [first, first + count). If there are none, it is at its end.
  __device__ __forceinline__ Bundle(const ScanPlan& plan, int64_t strand, int64_t first, int count,
                                    Line& whole)
      : plan_(plan), whole_(whole), left_(count) {
    whole = {};
    if (count == 0) return;
    const int64_t segment = plan.reverse ? first + count - 1 : first;
    whole = plan.LocatePart(strand, plan.offsets[first], plan.offsets[first + count], segment);
    whole.id += (Quotient(strand, plan.inner) * (plan.segments - 1) + segment) * plan.inner;
    bound_ = plan.offsets + (plan.reverse ? segment + 1 : segment);
    Measure();
  }

  __device__ __forceinline__ bool at_end() const { return left_ == 0; }
  __device__ __forceinline__ int64_t start() const { return start_; }
  __device__ __forceinline__ int64_t length() const { return length_; }

  // Without its input's places.
  __device__ __forceinline__ Line line() const {
    const int64_t slot = start_ + plan_.extra * earlier_;
    return {whole_.id + (plan_.reverse ? -earlier_ : earlier_) * plan_.inner,
            length_,
            0,
            0,
            whole_.output + slot * plan_.output.step,
            whole_.indices + slot * plan_.indices.step};
  }

  __device__ __forceinline__ void Advance() {
    start_ += length_;
    ++earlier_;
    if (--left_ > 0) Measure();
  }

 private:
  __device__ __forceinline__ void Measure() {
    const int64_t* next = bound_ + (plan_.reverse ? -1 : 1);
    length_ = std::abs(*next - *bound_);
    bound_ = next;
  }

  const ScanPlan& plan_;
  const Line& whole_;
  const int64_t* bound_ = nullptr;
  int64_t start_ = 0;
  int64_t length_ = 0;
  int earlier_ = 0;
  int left_;
};

// A bundle has `segments`, of which it leaves out those over `max_length`.
template <class Op>
__global__ void __launch_bounds__(kLineThreads, kLineBlocks<Op, false>)
    SegmentKernel(const Op op, const __grid_constant__ ScanPlan plan,
                  const __grid_constant__ LeafLayout layout, int segments, int64_t max_length) {
  LeafStage<Op, void, true> stage(plan, layout, SharedAddress(DynamicShared()));
  const int64_t id = int64_t{blockIdx.x} * layout.threads + threadIdx.x;
  const int64_t number = Quotient(id, plan.strands);
  const int64_t first = number * segments;
  const bool is_own = threadIdx.x < static_cast<unsigned>(layout.threads) && first < plan.segments;
  // Kept here, where they cost no registers.
  __shared__ Line wholes[kLineThreads];
  const Line& whole = wholes[threadIdx.x];
  Bundle bundle(plan, id - number * plan.strands, first,
                is_own ? static_cast<int>(Min<int64_t>(segments, plan.segments - first)) : 0,
                wholes[threadIdx.x]);

  Carry<Op> carry = Carry<Op>::After(op, op.Identity());
  // In the bundle's present line.
  int64_t at = 0;
  do {
    while (!bundle.at_end() && bundle.length() > max_length) bundle.Advance();
    const int64_t from = bundle.start() + at;
    const auto staged = static_cast<int>(Min<int64_t>(whole.length - from, kLeafSize));
    stage.StartLoad(whole, {from, 0, staged});
    stage.FinishLoad();
    int done = 0;
    while (!bundle.at_end() && bundle.length() <= max_length &&
           (done < staged || bundle.length() == 0)) {
      const Line line = bundle.line();
      const auto in_leaf = static_cast<int>(static_cast<uint32_t>(at) % kLeafSize);
      if (at == 0) {
        carry = FreshCarry(op, plan, line.id);
        BeginLine(op, plan, line, carry);
        if (line.length > 0) {
          // Exclusive results are stored one place on, so this replaces the last line's total.
          if (plan.shift > plan.extra && done > 0)
            stage.WriteValue(done - 1, op.Finish(carry.running));
          carry.running = carry.tiles;
        }
      }
      const int room = Min(kLeafSize - in_leaf, staged - done);
      const Leaf leaf{at, done, done + static_cast<int>(Min<int64_t>(room, line.length - at))};
      if (!leaf.empty()) {
        stage.Aim(line, leaf);
        Walk<true>(op, stage, line, leaf, carry);
      }
      at += leaf.end - done;
      done = leaf.end;
      if (at == line.length) {
        WriteTotal(op, plan, line, carry);
        bundle.Advance();
        at = 0;
      } else if (at % kLeafSize == 0) {
        carry.CloseLeaf(op, at);
        carry.OpenLeaf(op);
      }
    }
    // As a line that ends here, if one did.
    stage.Store({0, at == 0 ? from + done : -1, 0, 0, whole.output}, {from, 0, done});
  } while (layout.is_shared ? __syncthreads_or(!bundle.at_end()) : !bundle.at_end());
}

// Scans the lines that are at most `max_length` long.
template <class Op>
absl::Status LaunchSegments(const Op& op, const ScanPlan& plan, int64_t max_length,
                            const DeviceLimits& limits, const Environment& environment) {
  const int size = Formats::Of(plan).output.size;
  const int64_t row_bytes = HasAdjacentResults(plan) ? ColumnsOf(plan) * size : 0;
  const bool in_place = WritesInPlace(plan) || (size >= 4 && row_bytes >= kInPlaceRowBytes) ||
                        (plan.extra != 0 && row_bytes >= kApartRowBytes);
  const LeafLayout layout = LayOutLines(plan, in_place, limits);
  const int64_t elements =
      std::clamp<int64_t>(plan.strands * plan.length / (kBundlesToFill * limits.multiprocessors),
                          kLeafSize, kBundleElements);
  // Staged results cannot make room for initial values between them.
  const bool are_apart = plan.extra != 0 && !layout.writes_in_place;
  const int64_t bundles = std::clamp<int64_t>(
      are_apart ? plan.segments : (plan.length + plan.segments) / elements, 1, plan.segments);
  const auto segments = static_cast<int>(CeilDiv(plan.segments, bundles));
  const int64_t threads = plan.strands * CeilDiv<int64_t>(plan.segments, segments);
  return Launch(
      SegmentKernel<Op>,
      {CeilDiv<int64_t>(threads, layout.threads), layout.block_threads(), layout.BlockBytes()},
      environment, op, plan, layout, segments, max_length);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_SEGMENT_KERNEL_CUH_
