// Reads PNG images, through libpng.

#ifndef UPSWEEP_CLIENT_CLI_FILES_PNG_H_
#define UPSWEEP_CLIENT_CLI_FILES_PNG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

inline constexpr absl::string_view kPngMagic = "\x89PNG";
// Decoded.
inline constexpr int64_t kMaxImageBytes = int64_t{1} << 30;

struct Image {
  // u8 or u16, of shape (height, width, channels), or (height, width) for one channel.
  Tensor pixels;
  std::vector<std::string> channels;
};

// The samples as they are stored: no gamma, no scaling of depths under 8 bits, no blending. Only a
// palette's indices are replaced, by its entries.
absl::StatusOr<Image> ReadPng(absl::string_view bytes);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_PNG_H_
