#include "server/memory/memory_socket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <system_error>
#include <utility>
#include <vector>

namespace upsweep::server {
namespace {

// Past this many connections without a region, the oldest is closed.
constexpr int kMaxUnclaimed = 128;

bool Send(int socket, std::string text, int file) {
  iovec bytes{text.data(), text.size()};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(file))> control{};
  if (file >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {
        .cmsg_len = CMSG_LEN(sizeof(file)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &file, sizeof(file));
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MemorySocket>> MemorySocket::Open(const std::string& name,
                                                                 RegionStore& regions) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  Descriptor stop(eventfd(0, EFD_CLOEXEC));
  if (stop.get() < 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + 1 + size) != 0 ||
      listen(listener.get(), kMaxUnclaimed) != 0) {
    return absl::UnavailableError("cannot open the socket for shared memory: " +
                                  std::generic_category().message(errno));
  }
  return std::unique_ptr<MemorySocket>(
      new MemorySocket(std::move(listener), std::move(stop), regions));
}

MemorySocket::MemorySocket(Descriptor listener, Descriptor stop, RegionStore& regions)
    : listener_(std::move(listener)),
      stop_(std::move(stop)),
      regions_(regions),
      thread_([this] { Serve(); }) {}

MemorySocket::~MemorySocket() { eventfd_write(stop_.get(), 1); }

void MemorySocket::Serve() {
  while (true) {
    std::vector<pollfd> watched = {{stop_.get(), POLLIN}, {listener_.get(), POLLIN}};
    for (const Connection& connection : connections_) {
      watched.push_back({connection.socket.get(), POLLIN});
    }
    poll(watched.data(), watched.size(), /*timeout=*/1000);
    if (watched[0].revents != 0) return;
    auto next = watched.begin() + 2;
    for (auto connection = connections_.begin(); connection != connections_.end(); ++next) {
      const bool stays = next->revents != 0
                             ? Answer(*connection)
                             : !connection->region.empty() || Clock::now() < connection->claim_by;
      if (!stays && !connection->region.empty()) regions_.Drop(connection->region);
      connection = stays ? std::next(connection) : connections_.erase(connection);
    }
    if (watched[1].revents != 0) Accept();
  }
}

void MemorySocket::Accept() {
  Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket.get() < 0) {
    // Without a descriptor to spare, the listener stays ready.
    return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const auto unclaimed = [](const Connection& connection) { return connection.region.empty(); };
  if (std::ranges::count_if(connections_, unclaimed) == kMaxUnclaimed) {
    connections_.erase(std::ranges::find_if(connections_, unclaimed));
  }
  connections_.push_back({std::move(socket), Clock::now() + kClaimTimeout});
}

bool MemorySocket::Answer(Connection& connection) {
  std::array<char, 64> packet{};
  const ssize_t size = recv(connection.socket.get(), packet.data(), packet.size(), 0);
  if (size <= 0 || !connection.region.empty()) return false;
  const std::string name(packet.data(), size);
  const absl::StatusOr<Descriptor> file = regions_.Claim(name);
  if (!file.ok()) {
    Send(connection.socket.get(), std::string(file.status().message()), -1);
    return false;
  }
  connection.region = name;
  return Send(connection.socket.get(), "ok", file->get());
}

}  // namespace upsweep::server
