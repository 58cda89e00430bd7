// Converts runs of elements, so that traversals are compiled for accumulators and not for types.

#ifndef UPSWEEP_KERNELS_CPU_RUNS_H_
#define UPSWEEP_KERNELS_CPU_RUNS_H_

#include <cstdint>

#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/layout.h"

namespace upsweep::kernels::cpu {

// Both cover the `count` elements from `offset` on, in steps of `operand.step`. Value is double or
// uint64_t.
template <class Value>
void LoadRun(const Operand& operand, int64_t offset, int count, Value* values,
             InstructionSet instructions);

template <class Value>
void StoreRun(const Operand& operand, int64_t offset, int count, const Value* values,
              InstructionSet instructions);

}  // namespace upsweep::kernels::cpu

#endif  // UPSWEEP_KERNELS_CPU_RUNS_H_
