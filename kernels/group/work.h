// The passes that make a grouping, and move tensors by it.

#ifndef UPSWEEP_KERNELS_GROUP_WORK_H_
#define UPSWEEP_KERNELS_GROUP_WORK_H_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/group/grouping.h"
#include "upsweep/kernels/marks.h"
#include "upsweep/kernels/slabs.h"
#include "upsweep/kernels/words.h"

namespace upsweep::kernels {

struct OneBack {
  UPSWEEP_INLINE int64_t operator()(int /*i*/, int64_t item) const {
    return Max<int64_t>(item - 1, 0);
  }
};

struct KeyChanges {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, bool* flags) const {
    VisitUnsigned(keys.bytes, [&]<class Word>(Word) {
      const auto* words = static_cast<const Word*>(keys.data);
      // Keys are integers, so only a bool has several words for one key.
      const auto most = static_cast<Word>(sizeof(Word) == 1 ? keys.order.greatest() : ~uint64_t{0});
      const auto differ = [&](int64_t a, int64_t b) {
        return Min(words[a], most) != Min(words[b], most);
      };
      if (batch.first > 0)
        return batch.ForEach([&](int i, int64_t at) { flags[i] = differ(at, at - 1); });
      batch.ForEach([&](int i, int64_t at) { flags[i] = at == 0 || differ(at, at - 1); });
    });
  }

  KeyReader keys;
};

// The flags are in the order of the places.
struct StartsAnew {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, bool* flags) const {
    lines.ForPlaces(batch, [&](int i, int64_t place, Slabs::Place at) {
      flags[i] = (at.position == 0) | (resets[Max<int64_t>(place - shift, 0)] != 0);
    });
  }

  const uint8_t* resets;
  Slabs lines;
  int shift;
};

// Looks only where keys change, so keys in long runs are not read twice.
struct SurveyWork {
  // Each word is only ever lowered.
  struct Notes {
    uint64_t low = ~uint64_t{0};
    uint64_t not_high = ~uint64_t{0};
    uint64_t ascends = ~uint64_t{0};
  };

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, Notes& notes) const {
    bool changes = false;
    batch.ForEach([&](int /*i*/, int64_t position) { changes |= starts.Has(position); });
    if (!changes) return;
    uint64_t own[Batch::kSize];
    keys.Read(batch, InOrder(), own);
    Notes seen = notes;
    batch.ForEach([&](int i, int64_t) {
      seen.low = Min(seen.low, own[i]);
      seen.not_high = Min(seen.not_high, ~own[i]);
    });
    if (seen.ascends != 0) {
      uint64_t last[Batch::kSize];
      keys.Read(batch, OneBack(), last);
      batch.ForEach([&](int i, int64_t) { seen.ascends = own[i] < last[i] ? 0 : seen.ascends; });
    }
    notes = seen;
  }

  UPSWEEP_INLINE void Report(const Notes& notes) const {
    AtomicLower(&all->low, notes.low);
    AtomicLower(&all->not_high, notes.not_high);
    AtomicLower(&all->ascends, notes.ascends);
  }

  KeyReader keys;
  MarksView starts;
  Notes* all;
};

// A code is a key's distance from the least. The sort has the only copy, which nobody can change.
struct EncodeWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    uint64_t own[Batch::kSize];
    keys.Read(batch, InOrder(), own);
    batch.ForEach([&](int i, int64_t) { own[i] = Min(own[i] - low, most); });
    StoreBatch(batch, codes, dtype, InOrder(), own);
  }

  KeyReader keys;
  uint64_t low;
  uint64_t most;
  void* codes;
  DType dtype;
};

// Writes each group's key. `sorted` has keys, or codes to which `low` is added.
struct DecodeWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    uint64_t own[Batch::kSize];
    sorted.Read(batch, [&](int /*i*/, int64_t group) { return offsets[group]; }, own);
    batch.ForEach([&](int i, int64_t) { own[i] = order.BitsOf(own[i] + low); });
    StoreBatch(batch, keys, dtype, InOrder(), own);
  }

  KeyReader sorted;
  uint64_t low;
  const int64_t* offsets;
  KeyOrder<uint64_t> order;
  void* keys;
  DType dtype;
};

// Stands in for sorting codes of one digit: flags each digit's first place, and puts it there.
struct DigitStartsWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t digit) {
      const int64_t place = starts[digit * chunks];
      if (place == starts[(digit + 1) * chunks]) return;
      flags[place] = 1;
      codes[place] = static_cast<uint16_t>(digit);
    });
  }

  const int64_t* starts;
  int64_t chunks;
  uint8_t* flags;
  uint16_t* codes;
};

// An item is a word of the marks, and also an offset, in case that lies past the last mark's.
struct OffsetsWork {
  static constexpr int kGpuBatch = 1;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    const int64_t marked = *starts.total;
    batch.ForEach([&](int /*i*/, int64_t item) {
      if (item >= marked && item <= groups) offsets[item] = length;
      const int64_t first = item * kMarksPerWord;
      if (first >= length) return;
      int64_t group = starts.before[item];
      for (uint32_t bits = starts.bits[item]; bits != 0; bits &= bits - 1)
        offsets[group++] = first + CountOnes(~bits & (bits - 1));
    });
  }

  MarksView starts;
  int64_t length;
  int64_t groups;
  int64_t* offsets;
};

// The places that put each line's elements side by side.
struct TransposeWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t element) {
      const auto [slab, position, column] = slabs.PlaceOf(element);
      places[element] = (slab * slabs.inner + column) * slabs.length + position;
    });
  }

  Slabs slabs;
  int64_t* places;
};

struct InvertWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t position) { positions[places[position]] = position; });
  }

  const int64_t* places;
  int64_t* positions;
};

// Both ways go by position. The places of each group then rise, so few cache lines are open at
// once.
template <class Word>
struct MoveWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    int64_t there[Batch::kSize];
    Word words[Batch::kSize];
    slabs.ForPlaces(batch, [&](int i, int64_t word, Slabs::Place at) {
      there[i] = word + (places[at.position] - at.position) * slabs.inner;
    });
    batch.ForEach([&](int i, int64_t word) { words[i] = from[arranges ? word : there[i]]; });
    batch.ForEach([&](int i, int64_t word) { to[arranges ? there[i] : word] = words[i]; });
  }

  const Word* from;
  Word* to;
  const int64_t* places;
  Slabs slabs;
  bool arranges;
};

// Turns a scan's indices, which count from a group's first place, into positions along the axis.
struct IndicesWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t element) {
      if (indices[element] < 0) return;
      const int64_t group = groups.starts.NumberOf(arranged.PlaceOf(element).position);
      const int64_t place = groups.offsets[group] + indices[element];
      indices[element] = axis.PlaceOf(positions == nullptr ? place : positions[place]).position;
    });
  }

  int64_t* indices;
  Slabs arranged;
  GroupsView groups;
  const int64_t* positions;
  Slabs axis;  // how the grouping's positions lie
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_GROUP_WORK_H_
