// The Unix socket that hands regions to clients, as gRPC cannot pass descriptors. jobs.proto has
// the protocol.

#ifndef UPSWEEP_SERVER_MEMORY_MEMORY_SOCKET_H_
#define UPSWEEP_SERVER_MEMORY_MEMORY_SOCKET_H_

#include <list>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/memory/descriptor.h"
#include "server/memory/region_store.h"

namespace upsweep::server {

class MemorySocket {
 public:
  // `name` is in the abstract namespace, so any process that can reach the loopback interface can
  // connect. It gets nothing without a region's name.
  static absl::StatusOr<std::unique_ptr<MemorySocket>> Open(const std::string& name,
                                                            RegionStore& regions);
  ~MemorySocket();

 private:
  struct Connection {
    Descriptor socket;
    Clock::time_point claim_by;
    std::string region;  // once claimed
  };

  MemorySocket(Descriptor listener, Descriptor stop, RegionStore& regions);

  void Serve();
  void Accept();
  // Whether the connection stays open.
  bool Answer(Connection& connection);

  Descriptor listener_;
  Descriptor stop_;
  RegionStore& regions_;
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_MEMORY_MEMORY_SOCKET_H_
