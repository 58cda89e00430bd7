// Constants that decide only the speed of the GPU kernels, never their results. Set on an H100.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_TUNING_H_
#define UPSWEEP_KERNELS_SCAN_CUDA_TUNING_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/order.h"

namespace upsweep::kernels::cuda {

// In a block of the tile, spread or pack kernel: a thread for each leaf, a warp for each group.
inline constexpr int kTileThreads = kTileSize / kLeafSize;
inline constexpr int kTileWarps = kGroupsPerTile;
inline constexpr int kLineThreads = 128;
inline constexpr int kPanelThreads = 256;

// A panel has fewer threads if their cells would take more than this.
inline constexpr int kPanelBytes = 64 << 10;

// Rows of results are written without staging only if they have so many bytes.
inline constexpr int kInPlaceRowBytes = 32;
// Or so many, if staging would leave a thread only one segment.
inline constexpr int kApartRowBytes = 4;
// From so many columns on, elements that cannot move together move with their own thread.
inline constexpr int kOwnColumns = 7;

// Where no kernel for rows applies, lines up to this long get a thread each. Longer ones get
// one for each leaf.
inline constexpr int kShortLine = 256;

// Staging lines of up to so many elements costs more than it saves, unless they lie end to end.
inline constexpr int kFewElements = 8;
// Likewise for columns of 1 or 2 bytes that fill a warp.
inline constexpr int kFewNarrowRows = 16;

// With at least this many columns for each multiprocessor, a thread for each fills the GPU.
inline constexpr int kColumnsToFill = 256;

// With so many strands, the parts of one line run far enough apart to be half or a quarter of a
// group.
inline constexpr int kStrandsForHalfParts = 32;
inline constexpr int kStrandsForQuarterParts = 512;
// Parts are also shortened until a panel is this many columns wide, if there are so many.
inline constexpr int kLeastPanelWidth = 16;
// A generous count of the tiles that the GPU works on at once.
inline constexpr int kTilesInFlight = 1024;

// Ragged lines are packed by windows. When they are short, a window somewhat under a tile leaves
// room for the line that straddles its edge, which would otherwise take a block of its own.
inline constexpr int kShortLinesWindow = 7424;

// By their mean length, ragged rows get tiles of their own above the first, and are packed as they
// lie up to the second. Those that cannot be packed are spread above the third, or with indices,
// which the segment kernel does not stage, the fourth.
inline constexpr int kRaggedTiledLine = 2 * kTileSize;
inline constexpr int kRaggedPackedLine = 64;
inline constexpr int kRaggedSpreadLine = 40;
inline constexpr int kRaggedSpreadLineWithIndices = 12;

// A thread of the segment kernel gets about so many elements, or fewer where a multiprocessor would
// otherwise have fewer threads than the second.
inline constexpr int kBundleElements = 160;
inline constexpr int kBundlesToFill = 2048;

// Rows look back, each by itself, if they have up to so many tiles or are at least so many. Others
// get a relay each.
inline constexpr int kLookBackTiles = 128;
inline constexpr int kLookBackRows = 16;
// The tiles of a segment all run together, which makes for longer look-backs.
inline constexpr int kRaggedLookBackTiles = 64;
// Segments share so many relays.
inline constexpr int kRelaysForSegments = 8;
// The tiles of rows up to this long may run in the order of memory, and not across the rows.
inline constexpr int kInOrderTiles = 64;

// 1 for a kernel that takes any types.
template <class Hot>
inline constexpr int kHotSize = sizeof(std::conditional_t<std::is_void_v<Hot>, char, Hot>);

// Rows of 32 tiles in one turn of a relay. Tiles of narrow elements come so fast that passing the
// turn on after every row would hold them up.
template <class Op, class Hot>
inline constexpr int kRelayRows = kHotSize<Hot> > 2                  ? 1
                                  : sizeof(typename Op::State) <= 16 ? 4
                                                                     : 2;

// A block prefetches for the one that starts so many bytes of traffic later.
inline constexpr int kPrefetchBytes = 8 << 20;

// How many rounds a relay guesses at a row, before it folds that one tile after another.
inline constexpr int kRelayGuesses = 8;

// How many turns ahead of the baton a relay's warps poll. Tiles of wide cells come slowly.
UPSWEEP_INLINE uint32_t RelayLead(int cell_size) { return cell_size == 8 ? 1 : 3; }

// The elements that a thread has in registers at once.
inline constexpr int kBatchSize = 8;

// How many blocks of 256 threads a multiprocessor should hold, which caps their registers. Watch
// for spills: with so many threads, they reach main memory and can double its traffic.
template <class Op, class Hot>
inline constexpr int kBlocksToHold = Lifts<Op> ? (sizeof(typename Op::State) > 32 ? 2 : 4)
                                     : sizeof(typename Op::State) > 16 || Indexes<Op>        ? 3
                                     : sizeof(typename Op::State) > 8 || std::is_void_v<Hot> ? 4
                                                                                             : 5;

// These gain more from another block than they lose by its spills.
template <class Op, class Hot>
inline constexpr int kPanelBlocks =
    std::max(kBlocksToHold<Op, Hot>,
             Indexes<Op> || (kHotSize<Hot> > 1 && sizeof(typename Op::State) <= 32) ? 4 : 0);

// A thread that starts lines of logsumexp as it goes needs more registers.
template <class Op, class Hot>
inline constexpr int kPackBlocks = std::min(kBlocksToHold<Op, Hot>, Lifts<Op> ? 3 : 5);

// The tile kernel needs fewer registers, and more blocks to cover its wait for the relay.
template <class Op, class Hot>
inline constexpr int kTileBlocks =
    kBlocksToHold<Op, Hot> +
    (Indexes<Op> || (sizeof(typename Op::State) > 16 ? kHotSize<Hot> == 2
                                                     : kHotSize<Hot> > 1 && !Checks<Op>)
         ? 1
         : 0);

// Likewise for the smaller blocks of the short, line and segment kernels.
template <class Op>
inline constexpr int kShortBlocks = Indexes<Op>  ? 5
                                    : Checks<Op> ? 6
                                                 : 2 * kBlocksToHold<Op, void>;
template <class Op, bool kOneLeaf>
inline constexpr int kLineBlocks = kOneLeaf                          ? 2 * kBlocksToHold<Op, void>
                                   : sizeof(typename Op::State) > 16 ? 4
                                                                     : 5;

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_TUNING_H_
