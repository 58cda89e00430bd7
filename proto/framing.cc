#include "proto/framing.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>
#include <utility>

#include "upsweep/v1/transfer.pb.h"

namespace upsweep::framing {
namespace {

namespace io = google::protobuf::io;

static_assert(int{v1::TransferRequest::kDataFieldNumber} == v1::TransferResponse::kDataFieldNumber);
// The field's number, and the wire type of bytes.
constexpr uint32_t kDataTag = v1::TransferRequest::kDataFieldNumber << 3 | 2;

}  // namespace

Payload::Payload(std::vector<grpc::Slice> slices, size_t begin, size_t size)
    : slices_(std::move(slices)), begin_(begin), size_(size) {}

void Payload::CopyTo(size_t offset, std::span<std::byte> to) const {
  offset += begin_;
  for (auto slice = slices_.begin(); !to.empty(); ++slice) {
    const size_t skipped = std::min(offset, slice->size());
    const size_t size = std::min(slice->size() - skipped, to.size());
    std::memcpy(to.data(), slice->begin() + skipped, size);
    offset -= skipped;
    to = to.subspan(size);
  }
}

std::optional<Payload> Parse(const grpc::ByteBuffer& buffer,
                             google::protobuf::MessageLite& message) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return std::nullopt;
  std::string others;
  size_t begin = 0;
  int size = 0;
  {
    grpc::ByteBuffer shared(slices.data(), slices.size());
    grpc::ProtoBufferReader reader(&shared);
    io::CodedInputStream input(&reader);
    io::StringOutputStream sink(&others);
    io::CodedOutputStream output(&sink);
    while (const uint32_t tag = input.ReadTag()) {
      if (tag != kDataTag) {
        if (!google::protobuf::internal::WireFormatLite::SkipField(&input, tag, &output)) {
          return std::nullopt;
        }
        continue;
      }
      if (!input.ReadVarintSizeAsInt(&size)) return std::nullopt;
      begin = input.CurrentPosition();
      if (begin + size > buffer.Length() || !input.Skip(size)) return std::nullopt;
    }
    if (!input.ConsumedEntireMessage()) return std::nullopt;
  }
  if (!message.ParseFromString(others)) return std::nullopt;
  return Payload(std::move(slices), begin, size);
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message, grpc::Slice data) {
  using Output = io::CodedOutputStream;
  const bool has_data = data.size() > 0;
  const size_t data_header =
      has_data ? Output::VarintSize32(kDataTag) + Output::VarintSize64(data.size()) : 0;
  const std::array<grpc::Slice, 2> slices = {grpc::Slice(message.ByteSizeLong() + data_header),
                                             std::move(data)};
  uint8_t* end = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slices[0].begin()));
  if (has_data) {
    std::ignore =
        Output::WriteVarint64ToArray(slices[1].size(), Output::WriteTagToArray(kDataTag, end));
  }
  return {slices.data(), has_data ? size_t{2} : size_t{1}};
}

}  // namespace upsweep::framing
