#ifndef UPSWEEP_SERVER_RPC_SERVICE_H_
#define UPSWEEP_SERVER_RPC_SERVICE_H_

#include "server/engine.h"
#include "server/metrics.h"
#include "server/request_limits.h"
#include "upsweep/v1/upsweep.grpc.pb.h"

namespace upsweep::server {

// Decodes a call and submits it. No thread waits for it: the worker that ran it sends the reply.
class Service final : public v1::Upsweep::CallbackService {
 public:
  Service(const Limits& limits, Engine& engine, Metrics& metrics);

  grpc::ServerUnaryReactor* Scan(grpc::CallbackServerContext* context,
                                 const v1::ScanRequest* request,
                                 v1::ScanResponse* response) override;
  grpc::ServerUnaryReactor* Histogram(grpc::CallbackServerContext* context,
                                      const v1::HistogramRequest* request,
                                      v1::HistogramResponse* response) override;
  grpc::ServerUnaryReactor* Info(grpc::CallbackServerContext* context,
                                 const v1::InfoRequest* request,
                                 v1::InfoResponse* response) override;

 private:
  class Call;

  template <class Request, class Response>
  void Run(const Call& call, const Request& request, Response& response);

  Limits limits_;
  Engine& engine_;
  Metrics& metrics_;
  v1::InfoResponse info_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_SERVICE_H_
