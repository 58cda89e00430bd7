#ifndef UPSWEEP_KERNELS_TAKE_WORK_H_
#define UPSWEEP_KERNELS_TAKE_WORK_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/slabs.h"
#include "upsweep/kernels/words.h"

namespace upsweep::kernels {

// An item is a word of the output.
template <class Word>
struct TakeWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    Word words[Batch::kSize];
    int64_t slabs[Batch::kSize];
    int64_t positions[Batch::kSize];
    taken.ForPlaces(batch, [&](int i, int64_t /*word*/, Slabs::Place at) {
      slabs[i] = at.slab * length * taken.inner + at.column;
      positions[i] = at.position;
    });
    uint64_t given[Batch::kSize];
    VisitDType(index_type, [&]<class Index>(Index) {
      using Read = std::conditional_t<std::is_integral_v<Index>, Index, uint8_t>;
      // Read once, as a second reading might differ from the one that was checked.
      const auto* own = static_cast<const volatile Read*>(indices);
      batch.ForEach([&](int i, int64_t) { given[i] = Widen<uint64_t, Read>(own[positions[i]]); });
    });
    const int64_t wrap = IsUnsigned(index_type) ? 0 : length;
    uint64_t first = kNoFlaw;
    batch.ForEach([&](int i, int64_t) {
      const uint64_t index = given[i] + (static_cast<int64_t>(given[i]) < 0 ? wrap : 0);
      const bool inside = index < static_cast<uint64_t>(length);
      words[i] = inside ? input[slabs[i] + static_cast<int64_t>(index) * taken.inner] : Word{};
      first = Min<uint64_t>(first, inside ? +kNoFlaw : first_position + positions[i]);
    });
    batch.ForEach([&](int i, int64_t word) { output[word] = words[i]; });
    if (first != kNoFlaw) AtomicLower(stray, first);
  }

  const Word* input;
  int64_t length;  // of its axis
  const void* indices;
  DType index_type;
  Word* output;
  Slabs taken;  // the output, in words
  uint64_t* stray;
  int64_t first_position;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_TAKE_WORK_H_
