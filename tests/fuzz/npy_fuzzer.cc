// Any bytes as a .npy file.

#include "client/cli/files/npy.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace cli = upsweep::cli;
  using upsweep::fuzz::Require;
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const bool opaque_is_bf16 : {false, true}) {
    const auto header = cli::ParseNpyHeader(bytes, opaque_is_bf16);
    if (!header.ok()) continue;
    Require(header->data_offset <= std::ssize(bytes), "the header is inside the file");
    Require(header->data_bytes >= 0, "the size has not overflowed");
    if (header->dtype == upsweep::Dtype::kBf16) continue;
    const auto again =
        cli::ParseNpyHeader(cli::FormatNpyHeader(header->dtype, header->shape), false);
    Require(again.ok() && again->dtype == header->dtype && again->shape == header->shape &&
                again->data_bytes == header->data_bytes,
            "a header reads back as it was written");
  }
  return 0;
}
