// Reads and writes the messages of a transfer without copying their `data`. What goes on the wire
// is plain protobuf.

#ifndef UPSWEEP_PROTO_FRAMING_H_
#define UPSWEEP_PROTO_FRAMING_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace upsweep::framing {

// A message's `data`, still in the buffers that gRPC received it in.
class Payload {
 public:
  Payload() = default;
  Payload(std::vector<grpc::Slice> slices, size_t begin, size_t size);

  size_t size() const { return size_; }
  // Copies its bytes from `offset` on, which must be enough to fill `to`.
  void CopyTo(size_t offset, std::span<std::byte> to) const;

 private:
  std::vector<grpc::Slice> slices_;
  size_t begin_ = 0;
  size_t size_ = 0;
};

// Parses a TransferRequest or a TransferResponse, all but its `data`. None if it is malformed.
std::optional<Payload> Parse(const grpc::ByteBuffer& buffer,
                             google::protobuf::MessageLite& message);

// Serialises any message. A transfer's may leave its `data` unset, and have it given here.
grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message, grpc::Slice data = {});

}  // namespace upsweep::framing

#endif  // UPSWEEP_PROTO_FRAMING_H_
