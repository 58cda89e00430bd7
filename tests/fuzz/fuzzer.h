// What the fuzzers share.

#ifndef UPSWEEP_TESTS_FUZZ_FUZZER_H_
#define UPSWEEP_TESTS_FUZZ_FUZZER_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// libFuzzer's entry point. Each fuzzer defines it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace upsweep::fuzz {

inline std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void Require(bool holds, std::string_view claim) {
  if (holds) return;
  std::fprintf(stderr, "It does not hold that %.*s\n", static_cast<int>(claim.size()),
               claim.data());
  std::abort();
}

}  // namespace upsweep::fuzz

#endif  // UPSWEEP_TESTS_FUZZ_FUZZER_H_
