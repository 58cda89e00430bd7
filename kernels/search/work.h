// A binary search whose batch goes in step, so that its reads overlap.

#ifndef UPSWEEP_KERNELS_SEARCH_WORK_H_
#define UPSWEEP_KERNELS_SEARCH_WORK_H_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/words.h"

namespace upsweep::kernels {

template <class Word>
struct SearchWork {
  using Key = KeyFor<Word>;

  UPSWEEP_INLINE Key KeyAt(const Word* words, int64_t index) const {
    return order.WithoutNegativeZero(order.KeyOf(words[index]));
  }
  UPSWEEP_INLINE bool Precedes(Key element, Key value) const {
    return (element < value) | (right & (element == value));
  }

  // Each answer is less than `span`, a power of two, beyond what `found` holds.
  template <class Batch>
  UPSWEEP_INLINE void Finish(const Batch& batch, const Key* keys, int64_t* found,
                             int64_t span) const {
    int64_t rows[Batch::kSize];
    batch.ForEach(
        [&](int i, int64_t item) { rows[i] = per_row > 0 ? Quotient(item, per_row) * length : 0; });
    for (int64_t step = span / 2; step > 0; step /= 2) {
      batch.ForEach([&](int i, int64_t) {
        const Key element = KeyAt(sorted, rows[i] + Min(found[i] + step, length) - 1);
        found[i] += step & -int64_t{Precedes(element, keys[i])};
      });
    }
    batch.ForEach([&](int i, int64_t item) { output[item] = Min(found[i], length); });
  }

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    Key keys[Batch::kSize];
    int64_t found[Batch::kSize];
    batch.ForEach([&](int i, int64_t item) {
      keys[i] = KeyAt(values, item);
      found[i] = 0;
    });
    Finish(batch, keys, found, int64_t{1} << levels);
  }

  const Word* sorted;
  const Word* values;
  int64_t* output;
  int64_t length;
  int levels;       // the bits of `length`
  int64_t per_row;  // the values in a row, or 0 if there is one row
  bool right;
  KeyOrder<Key> order;
};

namespace cuda {
// For many values and one row.
template <class Word>
absl::Status SearchTree(int64_t count, const SearchWork<Word>& work,
                        const Environment& environment);
}  // namespace cuda

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SEARCH_WORK_H_
