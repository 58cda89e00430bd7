// Any bytes as a transfer's message, against protobuf's own parser. The first byte is the length of
// the slices that the message arrives in.

#include <string>
#include <vector>

#include "proto/framing.h"
#include "server/rpc/parts.h"
#include "tests/fuzz/fuzzer.h"
#include "upsweep/v1/transfer.pb.h"

namespace upsweep::framing {
namespace {

using fuzz::Require;

std::string Tail(const Payload& payload, size_t offset) {
  std::string bytes(payload.size() - offset, '\0');
  payload.CopyTo(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void Compare(const std::string& bytes, size_t slice_bytes) {
  std::vector<grpc::Slice> slices = {grpc::Slice()};
  for (size_t at = 0; at < bytes.size(); at += slice_bytes) {
    slices.emplace_back(bytes.substr(at, slice_bytes));
  }
  grpc::ByteBuffer message(slices.data(), slices.size());
  // It leaves room for 16 fields, so that short messages are counted too.
  constexpr server::Limits kFewFields = {.max_channels = -8190};
  const absl::Status counted =
      server::CheckParts(message, *v1::TransferRequest::descriptor(), kFewFields);
  v1::TransferRequest ours;
  const std::optional<Payload> payload = Parse(message, ours);
  v1::TransferRequest theirs;
  // They may differ on what no encoder writes, such as a number padded with zeros.
  const bool valid = theirs.ParseFromString(bytes);
  if (valid && theirs.SerializeAsString() == bytes) {
    Require(payload.has_value(), "what protobuf writes is accepted");
    Require(!absl::IsInvalidArgument(counted), "its fields can be counted");
    Require(theirs.open().steps_size() <= 16 || !counted.ok(), "too many fields are refused");
  }
  if (!payload) return;
  const std::string data = Tail(*payload, 0);
  if (!valid) return;
  Require(data == theirs.data(), "the data is the same");
  Require(Tail(*payload, data.size() / 2) == data.substr(data.size() / 2), "so is a part of it");

  std::vector<grpc::Slice> written;
  Require(Serialize(ours, grpc::Slice(data)).Dump(&written).ok(), "it can be written");
  std::string joined;
  for (const grpc::Slice& slice : written) joined.append(slice.begin(), slice.end());
  v1::TransferRequest again;
  Require(again.ParseFromString(joined) && again.data() == data, "protobuf reads what we write");
  // Unknown fields may be spelled differently.
  again.DiscardUnknownFields();
  theirs.DiscardUnknownFields();
  Require(again.SerializeAsString() == theirs.SerializeAsString(), "the other fields are the same");
}

}  // namespace
}  // namespace upsweep::framing

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) upsweep::framing::Compare({data + 1, data + size}, size_t{1} + data[0]);
  return 0;
}
