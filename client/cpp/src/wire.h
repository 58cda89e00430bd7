// Translates between the library's types and the messages of the wire contract.

#ifndef UPSWEEP_CLIENT_CPP_SRC_WIRE_H_
#define UPSWEEP_CLIENT_CPP_SRC_WIRE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "upsweep/histogram.h"
#include "upsweep/info.h"
#include "upsweep/scan.h"
#include "upsweep/v1/upsweep.pb.h"

namespace upsweep::internal {

// A request, and the way to read its reply.
template <typename Request, typename Response, typename Result>
struct Exchange {
  Request request;
  // Takes the reply's bytes over. Fails with INTERNAL if the reply does not fit the request, so
  // that callers can index a result by the sizes that they asked for.
  std::function<absl::StatusOr<Result>(Response&)> decode;
};

using ScanExchange = Exchange<v1::ScanRequest, v1::ScanResponse, ScanResult>;
using HistogramExchange = Exchange<v1::HistogramRequest, v1::HistogramResponse, HistogramResult>;
using InfoExchange = Exchange<v1::InfoRequest, v1::InfoResponse, ServerInfo>;

// These check only that tensors fill their shapes and fit in a message. The server judges the rest.
absl::StatusOr<ScanExchange> EncodeScan(Operator op, const TensorView& input,
                                        const ScanOptions& options);
absl::StatusOr<HistogramExchange> EncodeHistogram(const TensorView& input,
                                                  const HistogramOptions& options);
absl::StatusOr<InfoExchange> EncodeInfo();

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_WIRE_H_
