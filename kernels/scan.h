// Prefix scans with the built-in operators. docs/numerics.md states what the results promise.

#ifndef UPSWEEP_KERNELS_SCAN_H_
#define UPSWEEP_KERNELS_SCAN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/tensor.h"

namespace upsweep::kernels {

enum class Operator : uint8_t { kSum, kProd, kMin, kMax, kLogSumExp, kRecurrence, kEwma };

// How an operator's output type follows from its input type.
enum class Promotion : uint8_t {
  kWidens,  // integers become 64-bit
  kKeeps,
  kToFloat,  // integers become f64, and cannot be the output
};

struct OperatorTraits {
  Operator op;
  const char* name;
  Promotion promotion;
  bool has_indices = false;
  bool takes_coefficient = false;
  bool takes_alpha = false;
};

// In the order of the enum.
inline constexpr std::array kOperators = {
    OperatorTraits{Operator::kSum, "sum", Promotion::kWidens},
    OperatorTraits{Operator::kProd, "prod", Promotion::kWidens},
    OperatorTraits{Operator::kMin, "min", Promotion::kKeeps, /*has_indices=*/true},
    OperatorTraits{Operator::kMax, "max", Promotion::kKeeps, /*has_indices=*/true},
    OperatorTraits{Operator::kLogSumExp, "logsumexp", Promotion::kToFloat},
    OperatorTraits{Operator::kRecurrence, "recurrence", Promotion::kToFloat, false,
                   /*takes_coefficient=*/true},
    OperatorTraits{.op = Operator::kEwma,
                   .name = "ewma",
                   .promotion = Promotion::kToFloat,
                   .takes_alpha = true},
};

constexpr const OperatorTraits& TraitsOf(Operator op) {
  return kOperators[static_cast<size_t>(op)];
}

DType DefaultOutputType(Operator op, DType input);
absl::Status CheckOutputType(Operator op, DType input, DType output);

// The type in which `init` is read: f64, i64 or u64.
DType AccumulatorType(Operator op, DType input, DType output);

struct ScanOptions {
  // Negative counts from the end.
  int axis = -1;
  bool exclusive = false;
  bool reverse = false;
  // One more output for each line: `init` or the identity. Not with `exclusive`.
  bool include_initial = false;
  bool skip_nan = false;
  // Integer results wrap around instead of being reported.
  bool wrap = false;
  // The recurrence's a, unless the operands have a tensor of them.
  std::optional<double> coefficient;
  // The weight of each new value in an ewma: above 0, and at most 1.
  std::optional<double> alpha;
  // An ewma divides by the sum of the weights so far.
  bool adjust = false;
  // For gradients: each step of a recurrence takes the coefficient of the step before. It needs a
  // tensor of them, and gives only the inclusive output of whole lines without `init`.
  bool lagged = false;

  bool operator==(const ScanOptions&) const = default;
};

// Lets lines be scanned in pieces, taken in scan order, with the bits of one call. Not with
// `offsets`. All pieces have the same operator, types and options, but only the first may have
// `init` or `include_initial`. Pieces that start at a multiple of kTileSize are the fastest.
struct ScanPiece {
  // How many elements of each line came before.
  int64_t position = 0;
  // Where along the whole axis this piece's element 0 lies. Indices count from there.
  int64_t first_index = 0;
  // CarryBytes() for each line, aligned to 8 bytes. They must not overlap. `carry_in` is the last
  // piece's `carry_out`, and null for the first piece.
  const void* carry_in = nullptr;
  void* carry_out = nullptr;
};

// Memory that a call's back end can address. Lines are numbered in the row-major order of `totals`.
struct ScanOperands {
  ConstView input;
  // Floats that broadcast to the input's shape.
  std::optional<ConstView> coefficients;
  // One element or one for each line, row-major, each a value of the AccumulatorType.
  std::optional<ConstView> init;
  // Cuts the axis into segments. They must start at 0, never decrease, end at the axis' length and
  // not change during the call. The call cannot check that: see CheckOffsets.
  std::span<const int64_t> offsets;

  // At least one of `output` and `totals`; if both, of one type. `output` and `indices` may
  // overlap `input` and `coefficients` in any way, but unless the scan is inclusive and exactly in
  // place, that costs a copy.
  std::optional<MutableView> output;
  std::optional<MutableView> indices;  // i64; needs `output`
  std::optional<MutableView> totals;   // row-major

  // Only for a lagged recurrence on a GPU, without offsets. Both are of the output's type and
  // strides. A product is the Term of a result and the factor of the next step, or 0 for the last.
  const void* factors = nullptr;
  void* products = nullptr;

  // Required for an integer output without `wrap`. Once the call's work is done, pass what it holds
  // to FindOverflow.
  uint64_t* overflow = nullptr;
  // Leaves `output` and `indices` unwritten, and finds the overflow that the call would have.
  bool dry_run = false;

  ScanPiece piece;
};

// The shapes that follow from a scan's input and options.
struct ScanShapes {
  int axis;  // from the start; a tensor of rank 0 counts as one of shape (1)
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t segments;  // 1 without offsets
  int64_t lines;
  Shape output;
  Shape totals;
};

// `offset_count` is 0 without offsets.
absl::StatusOr<ScanShapes> ShapesOf(const Shape& input, const ScanOptions& options,
                                    int64_t offset_count);

// For offsets in host memory.
absl::Status CheckOffsets(std::span<const int64_t> offsets, int64_t length);

// Everything that Scan checks, without running it. Pointers are not followed.
absl::Status CheckScan(Operator op, const ScanOptions& options, const ScanOperands& operands);

// Scans every line of the input. With CUDA, the work is only enqueued on the environment's stream.
// Results are the same on every run and back end. Scratch memory comes from the environment, and is
// at most ScanScratchBytes, plus the copy that overlapping operands cost.
absl::Status Scan(Operator op, const ScanOptions& options, const ScanOperands& operands,
                  const Environment& environment);

int64_t ScanScratchBytes(const ScanShapes& shapes);

size_t CarryBytes(Operator op, DType input, DType output, const ScanOptions& options = {});

// The first result that did not fit its type, in the lowest line that has one.
struct Overflow {
  int64_t line;
  // In scan order, from the start of the piece; -1 for the value that the piece started from.
  int64_t position;
};

std::optional<Overflow> FindOverflow(uint64_t word, const ScanShapes& shapes);

// OUT_OF_RANGE, in the user's terms. The offsets are in host memory.
absl::Status OverflowError(const Overflow& found, Operator op, DType output,
                           const ScanOptions& options, const ScanShapes& shapes,
                           std::span<const int64_t> offsets);

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_H_
