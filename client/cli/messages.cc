#include "client/cli/messages.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/escaping.h"

namespace upsweep::cli {

absl::Status Truncated(absl::string_view part, int64_t needed_bytes, int64_t present_bytes) {
  return BadInput("it is truncated: its ", part, " should take ", needed_bytes, " bytes, but only ",
                  present_bytes, " are there");
}

absl::Status SystemError(absl::string_view action) {
  return absl::UnknownError(absl::StrCat(action, ": ", std::generic_category().message(errno)));
}

absl::Status Within(absl::string_view context, const absl::Status& status) {
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quoted(absl::string_view text) {
  size_t end = 60;
  // Cuts between UTF-8 characters.
  while (end < text.size() && end > 56 && (text[end] & 0xc0) == 0x80) --end;
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, end)),
                      end < text.size() ? "...\"" : "\"");
}

void Note(absl::string_view text) {
  std::fputs(absl::StrCat("upsweep: note: ", text, "\n").c_str(), stderr);
}

}  // namespace upsweep::cli
