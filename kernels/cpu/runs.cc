#include "upsweep/kernels/cpu/runs.h"

#include "upsweep/kernels/cpu/parallel.h"
#include "upsweep/kernels/math/convert.h"

namespace upsweep::kernels::cpu {
namespace {

// Calls move(i, i * step) for each i, with the common step known to the vectoriser.
template <class Move>
void ForRun(int count, int64_t step, InstructionSet instructions, const Move& move) {
  if (step != 1) {
    for (int i = 0; i < count; ++i) move(i, i * step);
    return;
  }
  With(instructions, [count, move] {
    const int end = count;
    const Move local = move;
#pragma GCC ivdep
    for (int i = 0; i < end; ++i) local(i, i);
  });
}

}  // namespace

template <class Value>
void LoadRun(const Operand& operand, int64_t offset, int count, Value* values,
             InstructionSet instructions) {
  VisitDType(operand.dtype, [&]<class T>(T) {
    if constexpr (kLoads<Value, T>) {
      const T* from = static_cast<const T*>(operand.data) + offset;
      ForRun(count, operand.step, instructions,
             [=](int i, int64_t at) { values[i] = Widen<Value>(from[at]); });
      PrefetchAhead(from, count, operand.step);
    }
  });
}

template <class Value>
void StoreRun(const Operand& operand, int64_t offset, int count, const Value* values,
              InstructionSet instructions) {
  VisitDType(operand.dtype, [&]<class T>(T) {
    if constexpr (kStores<Value, T>) {
      T* to = static_cast<T*>(operand.data) + offset;
      ForRun(count, operand.step, instructions,
             [=](int i, int64_t at) { to[at] = Narrow<T>(values[i]); });
      PrefetchAhead(to, count, operand.step);
    }
  });
}

template void LoadRun(const Operand&, int64_t, int, double*, InstructionSet);
template void LoadRun(const Operand&, int64_t, int, uint64_t*, InstructionSet);
template void StoreRun(const Operand&, int64_t, int, const double*, InstructionSet);
template void StoreRun(const Operand&, int64_t, int, const uint64_t*, InstructionSet);

}  // namespace upsweep::kernels::cpu
