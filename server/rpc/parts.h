#ifndef UPSWEEP_SERVER_RPC_PARTS_H_
#define UPSWEEP_SERVER_RPC_PARTS_H_

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "server/request_limits.h"

namespace upsweep::server {

// Two bytes of a message can parse to a hundred. So this counts its fields, other than listed
// numbers, before it is parsed, and refuses a great many.
absl::Status CheckParts(grpc::ByteBuffer& message, const google::protobuf::Descriptor& type,
                        const Limits& limits);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_PARTS_H_
