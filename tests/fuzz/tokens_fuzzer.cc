// Any bytes as a token file.

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/access/tokens.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using upsweep::fuzz::Require;
  const std::string_view text = upsweep::fuzz::AsText(data, size);
  const auto tokens = upsweep::server::Tokens::Parse(text);
  const std::string copy(text);
  for (const absl::string_view word : absl::StrSplit(copy, absl::ByAnyChar(" \t\r\n,;#"))) {
    if (!tokens.ok()) {
      Require(word.size() < 16 || !absl::StrContains(tokens.status().message(), word),
              "an error quotes no token");
    } else if (const std::string* name = tokens->Find(std::string(word))) {
      Require(word.size() >= 16 && !name->empty(), "a token is long, and has a name");
    }
  }
  return 0;
}
