// The C++ client of an Upsweep server. docs/cpp-client.md is its manual.

#ifndef UPSWEEP_CLIENT_H_
#define UPSWEEP_CLIENT_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "upsweep/call.h"
#include "upsweep/execution.h"
#include "upsweep/histogram.h"
#include "upsweep/info.h"
#include "upsweep/scan.h"
#include "upsweep/tensor.h"

namespace upsweep {

// The most that a request or a reply can hold, whatever the server allows: protobuf's 2 GiB, less
// room for the fields around the tensors.
inline constexpr int64_t kMaxMessageBytes = (int64_t{1} << 31) - (int64_t{1} << 20);

// Thread-safe. Copies share one connection. Every call is safe to repeat.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. The connection is made by the first call, which fails
  // with UNAVAILABLE if no server answers.
  static absl::StatusOr<Client> Connect(absl::string_view address);

  absl::StatusOr<ScanResult> Scan(Operator op, const TensorView& input,
                                  const ScanOptions& options = {},
                                  const CallOptions& call = {}) const;
  absl::StatusOr<HistogramResult> Histogram(const TensorView& input,
                                            const HistogramOptions& options = {},
                                            const CallOptions& call = {}) const;
  absl::StatusOr<ServerInfo> Info(const CallOptions& call = {}) const;

  // These return without waiting for the server. The elements behind every TensorView must stay
  // alive and unchanged until the call has ended; the views and options themselves need not.
  Call<ScanResult> ScanAsync(Operator op, const TensorView& input, const ScanOptions& options = {},
                             const CallOptions& call = {}) const;
  Call<HistogramResult> HistogramAsync(const TensorView& input,
                                       const HistogramOptions& options = {},
                                       const CallOptions& call = {}) const;
  Call<ServerInfo> InfoAsync(const CallOptions& call = {}) const;

 private:
  struct Connection;

  explicit Client(std::shared_ptr<Connection> connection);

  std::shared_ptr<Connection> connection_;
};

}  // namespace upsweep

#endif  // UPSWEEP_CLIENT_H_
