// Finds the tile of a block of the tile kernel.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_TILE_PLACE_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_TILE_PLACE_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/scan/cuda/formats.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Blocks take slots. Without offsets a slot is a tile. With them, segment s owns its strand's slots
// from start / kTileSize + s on, which are enough for its tiles and need no table to be found.
struct TileLayout {
  Formats formats;
  uint32_t slots_per_strand;
  uint32_t relays;
  // A line with more tiles has a relay.
  uint32_t look_back_tiles;
  // Whether slots are numbered across the strands first, so that those of one line run far apart.
  bool across;
  // Of strand 0.
  Line first;
  uint32_t ahead;
};

__device__ __forceinline__ uint32_t FirstSlot(const ScanPlan& plan, uint32_t segment) {
  return static_cast<uint32_t>(static_cast<uint64_t>(plan.offsets[segment]) / kTileSize) + segment;
}

__device__ __forceinline__ uint32_t TilesOf(int64_t length) {
  return static_cast<uint32_t>(CeilDiv<uint64_t>(length, kTileSize));
}

// A tile's line, and its number in that.
struct TilePlace {
  TilePlace() = default;
  // With offsets, a whole warp calls it.
  __device__ __forceinline__ TilePlace(const ScanPlan& plan, const TileLayout& layout,
                                       uint32_t slot, bool ragged) {
    const uint32_t minor =
        layout.across ? static_cast<uint32_t>(plan.strands) : layout.slots_per_strand;
    const uint32_t major = minor == 1 ? slot : slot / minor;
    const uint32_t rest = slot - major * minor;
    const uint32_t strand = layout.across ? rest : major;
    earlier = layout.across ? major : rest;
    // A relay reads its line's records side by side. Look-back is quicker with them apart.
    record = layout.relays > 0 ? strand * layout.slots_per_strand + earlier : slot;
    tiles = layout.slots_per_strand;
    if (!ragged) {
      line = strand == 0 ? layout.first : plan.Moved(layout.first, strand);
    } else {
      const auto first_slot = [&](uint32_t segment) { return FirstSlot(plan, segment); };
      const uint32_t segment = WarpLastAtMost(plan.segments, earlier, first_slot);
      line = plan.Locate(strand, segment);
      earlier -= first_slot(segment);
      tiles = TilesOf(line.length);
    }
    const auto entry = static_cast<int>(static_cast<uint32_t>(plan.position) % kTileSize);
    at = int64_t{earlier} * kTileSize - entry;
    begin = earlier == 0 ? entry : 0;
    end = static_cast<int>(Min<int64_t>((ragged ? line.length : plan.length) - at, kTileSize));
    is_inner = earlier != 0 && earlier + 1 != tiles;
  }

  __device__ __forceinline__ Leaf OwnLeaf() const {
    const int first = Max<int>(threadIdx.x * kLeafSize, begin);
    return {at + first, first, Min<int>((threadIdx.x + 1) * kLeafSize, end)};
  }

  Line line;
  // Of the line's tiles.
  uint32_t tiles;
  uint32_t earlier;
  uint32_t record;
  bool is_inner;
  // Elements [begin, end) of the tile are there, if any, and element 0 has position `at`.
  int64_t at;
  int begin;
  int end;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_TILE_PLACE_CUH_
