#ifndef UPSWEEP_SERVER_TELEMETRY_GRPC_LOG_H_
#define UPSWEEP_SERVER_TELEMETRY_GRPC_LOG_H_

namespace upsweep::server {

// Sends gRPC's messages to the server's log, throttled, since any peer can cause one.
void CaptureGrpcLog();

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_GRPC_LOG_H_
