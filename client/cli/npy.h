// NumPy's .npy format, versions 1 to 3.

#ifndef UPSWEEP_CLIENT_CLI_NPY_H_
#define UPSWEEP_CLIENT_CLI_NPY_H_

#include <cstdio>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/cli/input_file.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";

// Reads what follows kNpyMagic into a row-major, little-endian tensor. The format has no bf16,
// which NumPy saves as two opaque bytes; `opaque_is_bf16` accepts those.
absl::StatusOr<Tensor> ReadNpy(InputFile& file, bool opaque_is_bf16);

// Widens bf16 to f32. A failed write leaves the stream's error flag set.
void WriteNpy(const Tensor& tensor, std::FILE* out);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_NPY_H_
