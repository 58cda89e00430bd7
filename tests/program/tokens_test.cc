#include "server/access/tokens.h"

#include <gmock/gmock.h>

namespace upsweep::server {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

const std::string kToken = "s3cret-s3cret/s3cret+Q==";

std::string NameIn(const std::string& text) {
  const absl::StatusOr<Tokens> tokens = Tokens::Parse(text);
  if (!tokens.ok()) return std::string(tokens.status().message());
  const std::string* name = tokens->Find(kToken);
  return name == nullptr ? "nobody" : *name;
}

TEST(Tokens, ReadsAFileHoweverItWasSaved) {
  for (const std::string& text : {
           "alice " + kToken,
           "\xEF\xBB\xBF"s + "alice " + kToken + "\r\n",
           "# A note, \xE9\rbob 0123456789abcdef\ralice " + kToken + "\r",
           "\n\n  alice\t\t" + kToken + "  # until May\n\n",
           "alice," + kToken + ",,\n,,,\n",
           "alice; " + kToken + "\nalice " + kToken,
       }) {
    EXPECT_EQ(NameIn(text), "alice") << text;
  }
  EXPECT_EQ(NameIn(kToken + "\n"), "default");
}

TEST(Tokens, MatchesOnlyTheWholeToken) {
  EXPECT_EQ(NameIn(kToken + "="), "nobody");
  EXPECT_EQ(NameIn(kToken.substr(1)), "nobody");
  EXPECT_EQ(NameIn("S" + kToken.substr(1)), "nobody");
}

TEST(Tokens, AnErrorNamesTheCauseAndQuotesNothing) {
  const std::pair<std::string, const char*> cases[] = {
      {"# only a note\n", "no tokens"},
      {"\xFF\xFEs\0"s, "UTF-16"},
      {"name token\nalice " + kToken, "line 1: a token, which is the line's last word"},
      {"\r\n\r\ns3cret-s3cret-s3cret alice", "line 3: a token, which"},
      {"alice:" + kToken, "with a space between"},
      {"alice=" + kToken, "with a space between"},
      {"alice \"" + kToken + "\"", "a token has ASCII"},
      {"alice: " + kToken, "a name has"},
      {"alice smith " + kToken, "3 words"},
      {"alice " + kToken + "\nbob " + kToken, "line 2: an earlier line"},
      {std::string(5000, 'a'), "to 4096 characters"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(NameIn(text), AllOf(HasSubstr(cause), Not(HasSubstr("s3cret"))));
  }
}

}  // namespace
}  // namespace upsweep::server
