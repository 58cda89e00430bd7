#ifndef UPSWEEP_BENCH_ECHO_SERVER_H_
#define UPSWEEP_BENCH_ECHO_SERVER_H_

namespace upsweep::bench {

inline constexpr char kEchoMethod[] = "/upsweep.bench.Echo/Echo";
// HTTP/2's largest.
inline constexpr int kEchoFrameBytes = (1 << 24) - 1;

// Answers each call with its own bytes, on loopback. Prints its port, and ends the process when
// standard input closes.
[[noreturn]] void ServeEcho(int threads);

}  // namespace upsweep::bench

#endif  // UPSWEEP_BENCH_ECHO_SERVER_H_
