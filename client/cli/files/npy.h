// The header of NumPy's .npy format, versions 1 to 3. Raw elements follow it.

#ifndef UPSWEEP_CLIENT_CLI_FILES_NPY_H_
#define UPSWEEP_CLIENT_CLI_FILES_NPY_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";
inline constexpr size_t kNpyPrefixBytes = 12;

struct NpyHeader {
  Dtype dtype = Dtype::kF64;
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  int64_t data_offset = 0;
  int64_t data_bytes = 0;
};

// How many bytes the header takes, from the file's first kNpyPrefixBytes or more.
absl::StatusOr<int64_t> NpyHeaderSize(absl::string_view bytes);

// Reads the header at the start of `bytes`. The format has no bf16, which NumPy saves as two opaque
// bytes; `opaque_is_bf16` accepts those.
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view bytes, bool opaque_is_bf16);

// For row-major, little-endian elements. At rank 1 its size does not depend on the extent.
std::string FormatNpyHeader(Dtype dtype, const Shape& shape);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_NPY_H_
