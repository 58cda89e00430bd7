// Bearer tokens, and the identities that they stand for.

#ifndef UPSWEEP_SERVER_ACCESS_TOKENS_H_
#define UPSWEEP_SERVER_ACCESS_TOKENS_H_

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/status/statusor.h"

namespace upsweep::server {

// Only digests are kept and compared, so the time that Find takes says nothing about any token.
class Tokens {
 public:
  // Each line is NAME TOKEN, or a bare TOKEN. An error never quotes the text.
  static absl::StatusOr<Tokens> Parse(std::string_view text);

  // The token's identity, or null.
  const std::string* Find(std::string_view token) const;

 private:
  struct Digest {
    explicit Digest(std::string_view token);
    // In constant time.
    bool operator==(const Digest& other) const;

    std::array<size_t, 32 / sizeof(size_t)> words;
  };
  struct FirstWord {
    size_t operator()(const Digest& digest) const { return digest.words[0]; }
  };

  absl::Status AddLine(std::string_view line);

  std::unordered_map<Digest, std::string, FirstWord> identities_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ACCESS_TOKENS_H_
