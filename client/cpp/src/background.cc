#include "client/cpp/src/background.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace upsweep::internal {
namespace {

constexpr unsigned kMaxQueues = 8;

thread_local bool on_queue_thread = false;

void Serve(grpc::CompletionQueue* queue) {
  on_queue_thread = true;
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
    (*completion)();
  }
}

grpc::CompletionQueue* Queue(unsigned turn) {
  static const unsigned count = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxQueues);
  static std::array<std::once_flag, kMaxQueues> started;
  static std::array<grpc::CompletionQueue*, kMaxQueues> queues;
  const unsigned i = turn % count;
  std::call_once(started[i], [i] {
    queues[i] = new grpc::CompletionQueue;
    std::thread(Serve, queues[i]).detach();
  });
  return queues[i];
}

}  // namespace

grpc::CompletionQueue* NextQueue() {
  static std::atomic<unsigned> turn = 0;
  return Queue(turn++);
}

bool OnQueueThread() { return on_queue_thread; }

std::function<void()> RunAt(absl::Time time, Completion work) {
  grpc::CompletionQueue* queue = Queue(0);
  auto alarm = std::make_shared<grpc::Alarm>();
  alarm->Set(queue, absl::ToChronoTime(time),
             new Completion([alarm, work = std::move(work)] { work(); }));
  return [weak = std::weak_ptr(alarm)] {
    if (const auto pending = weak.lock()) pending->Cancel();
  };
}

}  // namespace upsweep::internal
