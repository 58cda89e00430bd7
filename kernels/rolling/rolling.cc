#include "upsweep/kernels/rolling/rolling.h"

#include <array>
#include <bit>

#include "upsweep/kernels/rolling/leaf.h"
#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

WindowCuts CutsFor(int64_t window, int64_t length) {
  // Any window that no line can fill gives the same results, and this one keeps the sizes in range.
  window = Min(window, int64_t{1} << 60);
  const auto bits_for = [](int64_t leaves) {
    return static_cast<int>(std::bit_width<uint64_t>(Clamp<int64_t>(leaves, 1, kRunLeaves) - 1));
  };
  WindowCuts cuts{window, window, CeilDiv<int64_t>(window, kWindowLeaf * kRunLeaves),
                  bits_for(CeilDiv<int64_t>(window, kWindowLeaf))};
  cuts.size = static_cast<int>(CeilDiv(window, cuts.runs << cuts.leaf_bits));
  for (; cuts.period + window <= kWindowLeaf; cuts.period += window) {
    cuts.starts |= 1U << cuts.size;
    cuts.size += static_cast<int>(window);
  }
  // Leaves past the end of every line change no result.
  if (length < window)
    cuts.leaf_bits = Min(cuts.leaf_bits, bits_for(CeilDiv<int64_t>(length, cuts.size)));
  return cuts;
}

bool TakesTwoPasses(const WindowCuts& cuts, int64_t length) {
  return cuts.runs > 1 && length > cuts.run_size();
}

template <bool kFirstPass, class Op>
void RollRun(const Windows<Op>& all, int64_t item) {
  using Fold = typename Windows<Op>::Fold;
  const WindowRun run = all.RunOf(item);
  const int count = 1 << all.cuts.leaf_bits;
  std::array<WindowLeaf, kRunLeaves> leaves;
  std::array<LeafWindows<Op>, kRunLeaves> windows;
  typename Op::Real x[kWindowLeaf];
  for (int i = 0; i < count; ++i) {
    const WindowLeaf& leaf = leaves[i] = all.LeafOf(run, i);
    if constexpr (!kFirstPass) {
      LeafWindows<Op>::Read(all, all.EarlierFirst(leaf), leaf.earlier, x);
      windows[i].TakeEarlier(all, leaf, x);
    }
    LeafWindows<Op>::Read(all, leaf.first, (1U << leaf.count) - 1, x);
    windows[i].template TakeOwn<kFirstPass>(all, leaf, x);
  }
  for (int distance = 1; distance < count; distance *= 2) {
    for (int i = count - 1; i >= distance; --i)
      windows[i].folds.own = all.Combine(windows[i - distance].folds.own, windows[i].folds.own);
    for (int i = 0; !kFirstPass && i + distance < count; ++i)
      windows[i].folds.earlier =
          all.Combine(windows[i + distance].folds.earlier, windows[i].folds.earlier);
  }
  if constexpr (kFirstPass) return all.Summarise(run, windows[count - 1].folds.own);
  const auto between = all.RunsBefore(run);
  typename Op::Result results[kWindowLeaf];
  for (int i = 0; i < count && leaves[i].count > 0; ++i) {
    windows[i].Complete(all,
                        all.Combine(i + 1 < count ? windows[i + 1].folds.earlier : Fold(),
                                    i > 0 ? windows[i - 1].folds.own : Fold()),
                        between, results);
    LeafWindows<Op>::Write(all, leaves[i], results);
  }
}

template <bool kFirstPass, class Op>
absl::Status RunPass(const Windows<Op>& windows, const Environment& environment) {
#if UPSWEEP_HAS_CUDA
  if (environment.backend == Backend::kCuda)
    return cuda::RunWindows<kFirstPass>(windows, environment);
#endif
  return RunCpuBatches(
      windows.runs.size(),
      [windows](cpu::Run batch) {
        batch.ForEach([&](int /*i*/, int64_t item) { RollRun<kFirstPass>(windows, item); });
      },
      environment, windows.cuts.run_size());
}

template <class Op>
absl::Status RollInTwoPasses(Windows<Op> windows, const Environment& environment) {
  using Value = typename Op::Value;
  const Slabs& runs = windows.runs;
  const int64_t items = runs.size();
  UPSWEEP_ASSIGN_OR_RETURN(
      const Buffer scratch,
      Buffer::Allocate(
          items * (sizeof(int64_t) + 3 * sizeof(Value) + sizeof(uint16_t)) + runs.length,
          environment));
  auto* counted = scratch.data<int64_t>();
  auto* before = reinterpret_cast<Value*>(counted + items);
  Value* after = before + items;
  windows.aggregates = after + items;
  windows.counts = reinterpret_cast<uint16_t*>(windows.aggregates + items);
  windows.block_starts = reinterpret_cast<uint8_t*>(windows.counts + items);
  UPSWEEP_RETURN_IF_ERROR(RunPass<true>(windows, environment));

  UPSWEEP_ASSIGN_OR_RETURN(const Grouping blocks,
                           Grouping::ByResets(windows.block_starts, {1, runs.length, 1}, false,
                                              environment, std::nullopt));
  const Shape shape = {runs.outer, runs.length, runs.inner};
  for (const bool reverse : {false, true}) {
    UPSWEEP_RETURN_IF_ERROR(
        Scan(Op::kScan, {.axis = 1, .exclusive = true, .reverse = reverse, .wrap = true},
             {.input = {windows.aggregates, kDTypeOf<Value>, shape},
              .offsets = blocks.offsets(),
              .output = MutableView{reverse ? after : before, kDTypeOf<Value>, shape}},
             environment));
  }
  UPSWEEP_RETURN_IF_ERROR(Scan(Operator::kSum, {.axis = 1, .exclusive = true, .wrap = true},
                               {.input = {windows.counts, DType::kU16, shape},
                                .output = MutableView{counted, DType::kI64, shape}},
                               environment));
  windows.before = before;
  windows.after = after;
  windows.counted = counted;
  return RunPass<false>(windows, environment);
}

template <class Op>
absl::Status Roll(Op op, const RollingOptions& options, const ConstView& input,
                  const MutableView& output, const Slabs& slabs, const Grouping* grouping,
                  const Environment& environment, Fetch fetch) {
  const WindowCuts cuts = CutsFor(options.window, slabs.length);
  const int64_t groups = grouping == nullptr ? 1 : grouping->groups();
  Windows<Op> windows{op,
                      options.statistic == Statistic::kMean,
                      options.min_periods.value_or(options.window),
                      input.data,
                      input.dtype,
                      output.data,
                      output.dtype,
                      slabs,
                      cuts,
                      {slabs.outer, cuts.RunsIn(slabs.length), slabs.inner},
                      groups};
  Buffer first_runs;
  if (groups > 1) {
    windows.offsets = grouping->offsets().data();
    UPSWEEP_ASSIGN_OR_RETURN(const Buffer each,
                             Buffer::Allocate(groups * sizeof(int64_t), environment));
    UPSWEEP_RETURN_IF_ERROR(RunBatches(
        groups, CountRunsWork{cuts, windows.offsets, each.data<int64_t>()}, environment));
    UPSWEEP_ASSIGN_OR_RETURN(first_runs, SumsBefore(each.data(), DType::kI64, groups, environment));
    windows.first_runs = first_runs.data<int64_t>();
    UPSWEEP_ASSIGN_OR_RETURN(windows.runs.length, Fetched(windows.first_runs + groups, fetch));
  }
  return TakesTwoPasses(cuts, slabs.length) ? RollInTwoPasses(windows, environment)
                                            : RunPass<false>(windows, environment);
}

}  // namespace

absl::Status CheckRolling(const RollingOptions& options, const Shape& input, DType output) {
  if (options.window < 1)
    return Invalid("window: it is ", options.window, ", but must be at least 1");
  const int64_t least = options.min_periods.value_or(0);
  if (least < 0 || least > options.window)
    return Invalid("min_periods: it is ", least, ", but must be from 0 to the window, ",
                   options.window);
  if (!IsFloat(output))
    return Invalid("dtype: it is ", Name(output), ", but must be a float, to hold NaN");
  return SplitAt(input, options.axis).status();
}

Int128 RollingScratchBytes(const RollingOptions& options, const ConstView& input, DType output,
                           bool grouped) {
  const Slabs slabs = *SplitAt(input.shape, options.axis);
  Int128 bytes = grouped ? Int128{SizeOf(input.dtype) + SizeOf(output)} * slabs.size() : 0;
  if (grouped) bytes += Int128{17} * slabs.length;
  const WindowCuts cuts = CutsFor(options.window, slabs.length);
  if (TakesTwoPasses(cuts, slabs.length)) {
    // Each position may be a group, and so a run.
    const int64_t runs = grouped ? slabs.length : cuts.RunsIn(slabs.length);
    bytes += (Int128{35} * slabs.outer * slabs.inner + 10) * runs;
  }
  return bytes + kScratchSlack;
}

absl::Status Rolling(const RollingOptions& options, const ConstView& input,
                     const MutableView& output, const Grouping* grouping,
                     const Environment& environment, Fetch fetch) {
  const DefaultRounding rounding;
  UPSWEEP_RETURN_IF_ERROR(CheckDense("input", input, input.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("output", output, input.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckRolling(options, input.shape, output.dtype));
  const Slabs slabs = *SplitAt(input.shape, options.axis);
  if (grouping != nullptr && grouping->length() != slabs.length)
    return Invalid("by: it needs a key for each position along the axis");
  if (slabs.size() == 0) return absl::OkStatus();
  const auto roll = [&](const ConstView& from, const MutableView& to) {
    const auto as = [&]<class Real>(Real) {
      const Statistic statistic = options.statistic;
      if (statistic == Statistic::kSum || statistic == Statistic::kMean)
        return Roll(Adding<Real>(), options, from, to, slabs, grouping, environment, fetch);
      return Roll(Choosing<Real>{statistic == Statistic::kMax ? -1 : 0}, options, from, to, slabs,
                  grouping, environment, fetch);
    };
    return IsFloat(from.dtype) && from.dtype != DType::kF64 ? as(float{}) : as(double{});
  };
  if (grouping == nullptr || !grouping->moves()) return roll(input, output);
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer elements,
                           grouping->Arrange(input.data, input.dtype, slabs, environment));
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer results,
                           Buffer::Allocate(slabs.size() * SizeOf(output.dtype), environment));
  UPSWEEP_RETURN_IF_ERROR(roll({elements.data(), input.dtype}, {results.data(), output.dtype}));
  return grouping->Restore(results.data(), output.data, output.dtype, slabs, environment);
}

}  // namespace upsweep::kernels
