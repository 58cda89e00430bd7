// Constants that decide only the speed of the GPU kernels, never their results. Set on an H100.

#ifndef UPSWEEP_KERNELS_CUDA_TUNING_H_
#define UPSWEEP_KERNELS_CUDA_TUNING_H_

#include <cstdint>

#include "upsweep/kernels/order.h"

namespace upsweep::kernels::cuda {

// In a block of the tile or the pack kernel: one for each leaf.
inline constexpr int kTileThreads = kTileSize / kLeafSize;

// Where the pack kernel does not apply, lines up to this long get a thread each. Longer ones get a
// warp for each group.
inline constexpr int kShortLine = 256;

// With at least this many columns for each multiprocessor, a thread for each fills the GPU.
inline constexpr int kColumnsToFill = 384;

// Ragged lines are packed by windows. When they are short, a window somewhat under a tile leaves
// room for the line that straddles its edge, which would otherwise take a block of its own.
inline constexpr int kShortLinesWindow = 7424;

// Rows of up to this many tiles look back, each by itself. Longer ones share the relay.
inline constexpr int kLookBackTiles = 64;

// Rows of 32 tiles in one turn of the relay. Tiles of 2-byte elements come so fast that passing the
// turn on after every row would hold them up.
template <class State, class Slot>
inline constexpr int kRelayRows = sizeof(State) <= 8 && sizeof(Slot) == 2 ? 4 : 1;

// How many blocks of 256 threads a multiprocessor should hold, which caps their registers. Watch
// for spills: with so many threads, they reach main memory and can double its traffic.
template <class State, class Slot>
inline constexpr int kBlocksToHold = sizeof(State) > 32 || (sizeof(State) > 16 && sizeof(Slot) == 8)
                                         ? 2
                                     : sizeof(State) > 16 || sizeof(Slot) == 8 ? 3
                                     : sizeof(State) > 8                       ? 4
                                                                               : 5;

// The tile kernel needs fewer registers, and more blocks to cover its wait for the relay.
template <class State, class Slot>
inline constexpr int kTileBlocks =
    kBlocksToHold<State, Slot> + (sizeof(State) <= 16 && sizeof(Slot) < 8 ? 1 : 0);

// The columns that a block of the panel kernel takes side by side: at least a 32-byte sector.
template <class State, class Slot>
inline constexpr int kPanelWidth = sizeof(State) <= 8 && sizeof(Slot) < 8 ? 16 : 8;

template <class State, class Slot>
inline constexpr int kPanelBlocks = kPanelWidth<State, Slot> == 16 ? 3 : kBlocksToHold<State, Slot>;

// The elements that a thread of the line kernel has in flight.
template <class State, class Slot>
inline constexpr int kLineBatch = sizeof(Slot) == 8 || sizeof(State) > 16 ? 8
                                  : sizeof(State) > 8                     ? 16
                                                                          : 32;

// Bins that do not fit shared memory are counted a window at a time, each with a pass over the
// samples. Beyond this many passes, atomics in global memory are faster.
inline constexpr int kMaxBinWindows = 6;

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_TUNING_H_
