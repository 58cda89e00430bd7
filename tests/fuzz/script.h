// The request fuzzer's input: what a client sends, one message a line, in protobuf's text format.
// Changing random bytes would seldom leave a message valid, so script.cc gives libFuzzer a mutator
// that changes fields.

#ifndef UPSWEEP_TESTS_FUZZ_SCRIPT_H_
#define UPSWEEP_TESTS_FUZZ_SCRIPT_H_

#include <string_view>
#include <vector>

#include "upsweep/v1/transfer.pb.h"

namespace upsweep::fuzz {

using Script = std::vector<v1::TransferRequest>;

// Empty if a line is malformed.
Script ParseScript(std::string_view text);

// The message, and all that are inside it at any depth.
std::vector<google::protobuf::Message*> MessagesIn(google::protobuf::Message& root);

}  // namespace upsweep::fuzz

#endif  // UPSWEEP_TESTS_FUZZ_SCRIPT_H_
