// The most that gRPC carries on loopback TCP: an echo of raw bytes from another process, with no
// protobuf and no work, on completion queues. It is the ceiling that wire.py compares with.
//
// Besides Google Benchmark's flags it takes --seconds=S, the time for which each case is measured.

#include <benchmark/benchmark.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "bench/echo_server.h"

namespace upsweep::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr absl::string_view kServeFlag = "--serve-on-threads=";
constexpr Seconds kWarmUp{0.25};

// This program again, as the server.
class ServerProcess {
 public:
  explicit ServerProcess(int64_t threads) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    lifeline_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    std::string name = "upsweep-echo-bench";
    std::string flag = absl::StrCat(kServeFlag, threads);
    const std::array<char*, 3> argv = {name.data(), flag.data(), nullptr};
    posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    std::array<char, 16> line{};
    if (read(lifeline_, line.data(), line.size() - 1) > 0) {
      std::from_chars(line.data(), line.data() + line.size(), port_);
    }
  }
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess() {
    close(lifeline_);
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  // 0 if it did not start.
  int port() const { return port_; }

 private:
  pid_t pid_ = -1;
  int lifeline_ = -1;
  int port_ = 0;
};

struct Call {
  Clock::time_point start = Clock::now();
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

// Keeps calls in flight on a connection of its own. Returns the latencies of those that ended in
// the `measured` time after the warm-up, or nothing if any failed.
std::optional<std::vector<double>> Drive(int port, const std::string& bytes, int64_t in_flight,
                                         Clock::time_point start, Seconds measured) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kEchoFrameBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(grpc::CreateCustomChannel(absl::StrCat("127.0.0.1:", port),
                                                   grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  const grpc::Slice slice(bytes.data(), bytes.size(), grpc::Slice::STATIC_SLICE);
  const std::string method = kEchoMethod;
  const auto send = [&] {
    auto* call = new Call;
    call->reader = stub.PrepareUnaryCall(&call->context, method, {&slice, 1}, &queue);
    call->reader->StartCall();
    call->reader->Finish(&call->reply, &call->status, call);
  };

  std::vector<double> latencies;
  bool failed = false;
  for (int64_t i = 0; i < in_flight; ++i) send();
  void* tag = nullptr;
  bool ok = false;
  while (in_flight > 0 && queue.Next(&tag, &ok)) {
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    const Clock::time_point now = Clock::now();
    failed |= !call->status.ok() || call->reply.Length() != bytes.size();
    if (failed || now - start > kWarmUp + measured) {
      --in_flight;
      continue;
    }
    if (now - start > kWarmUp) latencies.push_back(Seconds(now - call->start).count());
    send();
  }
  if (failed) return std::nullopt;
  return latencies;
}

void Echo(benchmark::State& state, Seconds measured) {
  const std::string bytes(state.range(0), 'x');
  const ServerProcess server(state.range(3));
  if (server.port() == 0) return state.SkipWithError("the server did not start");
  std::vector<double> latencies;
  while (state.KeepRunning()) {
    std::vector<std::future<std::optional<std::vector<double>>>> connections(state.range(1));
    const Clock::time_point start = Clock::now();
    for (auto& connection : connections) {
      connection = std::async(std::launch::async, [&] {
        return Drive(server.port(), bytes, state.range(2), start, measured);
      });
    }
    for (auto& connection : connections) {
      const auto found = connection.get();
      if (!found) return state.SkipWithError("a call failed");
      latencies.insert(latencies.end(), found->begin(), found->end());
    }
    if (latencies.empty()) return state.SkipWithError("no call ended in time");
    std::ranges::sort(latencies);
    state.SetIterationTime(latencies[latencies.size() / 2]);
  }
  const double rate = static_cast<double>(latencies.size()) / measured.count();
  state.counters["calls_per_s"] = rate;
  state.counters["GB_per_s_each_way"] = rate * static_cast<double>(bytes.size()) / 1e9;
  state.counters["p50_us"] = latencies[latencies.size() / 2] * 1e6;
  state.counters["p99_us"] = latencies[latencies.size() * 99 / 100] * 1e6;
}

}  // namespace
}  // namespace upsweep::bench

int main(int argc, char** argv) {
  using namespace upsweep::bench;  // NOLINT(google-build-using-namespace)
  benchmark::Initialize(&argc, argv);
  double seconds = 1;
  for (int i = 1; i < argc; ++i) {
    absl::string_view flag = argv[i];
    if (int threads = 0;
        absl::ConsumePrefix(&flag, kServeFlag) && absl::SimpleAtoi(flag, &threads)) {
      ServeEcho(threads);
    }
    if (!absl::ConsumePrefix(&flag, "--seconds=") || !absl::SimpleAtod(flag, &seconds)) {
      return benchmark::ReportUnrecognizedArguments(argc, argv) ? 2 : 0;
    }
  }
  auto* cases = benchmark::RegisterBenchmark("echo", Echo, Seconds(seconds))
                    ->ArgNames({"bytes", "connections", "in_flight", "server_threads"})
                    ->Iterations(1)
                    ->UseManualTime()
                    ->Unit(benchmark::kMicrosecond);
  // Which number of server threads is best depends on the machine.
  cases->Args({4 << 10, 1, 1, 1})->Args({4 << 10, 4, 64, 4})->Args({4 << 10, 4, 64, 8});
  for (const int connections : {1, 2, 4, 8, 16})
    cases->Args({1 << 20, connections, 4, connections});
  benchmark::RunSpecifiedBenchmarks();
}
