// One stream of the Transfer method. transfer.proto has the protocol.

#ifndef UPSWEEP_SERVER_RPC_TRANSFER_STREAM_H_
#define UPSWEEP_SERVER_RPC_TRANSFER_STREAM_H_

#include <memory>

#include "server/rpc/call.h"
#include "server/rpc/transfer_session.h"
#include "server/rpc/unary.h"

namespace upsweep::server {

std::unique_ptr<Handler> HandleTransfer(Call& call, const Service& service, Tickets& tickets);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_TRANSFER_STREAM_H_
