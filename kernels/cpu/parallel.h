// Threads and instruction sets for the CPU back end.

#ifndef UPSWEEP_KERNELS_CPU_PARALLEL_H_
#define UPSWEEP_KERNELS_CPU_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "upsweep/kernels/environment.h"

namespace upsweep::kernels::cpu {

// It bounds the scratch memory that threads keep for themselves.
inline constexpr int kMaxThreads = 512;

// How many threads are worth starting for this many elements.
int ThreadsFor(int64_t elements, const Environment& environment);

// Covers [0, count) with calls of work(begin, end, thread), where `thread` is below `threads`.
void ParallelFor(int64_t count, int threads, absl::FunctionRef<void(int64_t, int64_t, int)> work);

// `flatten` inlines all of the body into each of these, so that it is compiled for their targets
// and no wide instruction leaks into code that other processors run.
#ifdef __x86_64__
template <class Body>
[[gnu::flatten, gnu::target("avx2,fma,bmi2")]] void WithAvx2(const Body& body) {
  body();
}

template <class Body>
[[gnu::flatten, gnu::target("avx2,fma,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]] void WithAvx512(
    const Body& body) {
  body();
}
#endif

inline InstructionSet InstructionsFor(const Environment& environment) {
  static const InstructionSet widest = WidestInstructionSet();
  return environment.instructions < widest ? environment.instructions : widest;
}

// Runs `body`, compiled for an instruction set that the processor has.
template <class Body>
void With([[maybe_unused]] InstructionSet instructions, const Body& body) {
// Sanitizer builds leave out the wide copies, which have the same source and triple the work.
#if defined(__x86_64__) && !defined(UPSWEEP_PORTABLE_ONLY)
  if (instructions == InstructionSet::kAvx512) return WithAvx512(body);
  if (instructions == InstructionSet::kAvx2) return WithAvx2(body);
#endif
  body();
}

}  // namespace upsweep::kernels::cpu

#endif  // UPSWEEP_KERNELS_CPU_PARALLEL_H_
