#include "server/access/tokens.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Invalid;

constexpr size_t kShortestToken = 16;
constexpr size_t kLongestToken = 4096;
constexpr size_t kLongestName = 128;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsAlphanumericOr(std::string_view text, std::string_view others) {
  return std::all_of(text.begin(), text.end(), [others](char c) {
    return absl::ascii_isalnum(c) || others.find(c) != std::string_view::npos;
  });
}

// RFC 6750's characters. So NAME:TOKEN and NAME=TOKEN are never taken for a bare token.
bool IsToken(std::string_view text) {
  const std::string_view unpadded = text.substr(0, text.find_last_not_of('=') + 1);
  return !unpadded.empty() && IsAlphanumericOr(unpadded, "-._~+/");
}

}  // namespace

Tokens::Digest::Digest(std::string_view token) {
  // Fetched once, as that takes a lock.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  auto* bytes = reinterpret_cast<unsigned char*>(words.data());
  if (EVP_Digest(token.data(), token.size(), bytes, nullptr, kSha256, nullptr) != 1) std::abort();
}

bool Tokens::Digest::operator==(const Digest& other) const {
  return CRYPTO_memcmp(words.data(), other.words.data(), sizeof(words)) == 0;
}

absl::StatusOr<Tokens> Tokens::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("it has NUL bytes, as UTF-16 does; save it as UTF-8");
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Tokens tokens;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (const absl::Status status = tokens.AddLine(line); !status.ok()) {
      return Invalid("line ", number, ": ", status.message());
    }
    text.remove_prefix(line.size());
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  if (tokens.identities_.empty()) return Invalid("it has no tokens");
  return tokens;
}

absl::Status Tokens::AddLine(std::string_view line) {
  const std::vector<std::string> words = absl::StrSplit(
      std::string(line.substr(0, line.find('#'))), absl::ByAnyChar(" \t,;"), absl::SkipEmpty());
  if (words.empty()) return absl::OkStatus();
  if (words.size() > 2) {
    return Invalid("it has ", words.size(), " words, but must be NAME TOKEN, a bare TOKEN, or a ",
                   "comment that starts with #");
  }
  const std::string name = words.size() == 2 ? words.front() : "default";
  const std::string& token = words.back();
  if (name.size() > kLongestName || !IsAlphanumericOr(name, "-._@/")) {
    return Invalid("a name has up to ", kLongestName, " ASCII letters, digits and - . _ @ /");
  }
  if (!IsToken(token)) {
    return Invalid("a token has ASCII letters, digits and - . _ ~ + /, and may end in =; a name ",
                   "goes before it, with a space between");
  }
  if (token.size() < kShortestToken || token.size() > kLongestToken) {
    return Invalid("a token, which is the line's last word, has from ", kShortestToken, " to ",
                   kLongestToken, " characters; a heading must start with #");
  }
  if (identities_.try_emplace(Digest(token), name).first->second != name) {
    return Invalid("an earlier line gives its token another name");
  }
  return absl::OkStatus();
}

const std::string* Tokens::Find(std::string_view token) const {
  const auto found = identities_.find(Digest(token));
  return found == identities_.end() ? nullptr : &found->second;
}

}  // namespace upsweep::server
