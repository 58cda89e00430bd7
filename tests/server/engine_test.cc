// The server below its rpc layer: routing, admission, batching and the executor.

#include "server/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>

#include <memory>
#include <semaphore>
#include <vector>

#include "server/devices/cpu_device.h"
#include "server/devices/cuda_device.h"
#include "server/executor.h"
#include "server/job_builder.h"
#include "tests/kernels/histogram_case.h"
#include "tests/kernels/scan_reference.h"

namespace upsweep::server {
namespace {

using enum kernels::DType;
using enum kernels::Operator;
using kernels::Backend;
using kernels::test::NameOf;
using kernels::test::Numbers;
using kernels::test::Random;
using kernels::test::Require;
using kernels::test::ScanCase;
using kernels::test::Tensor;
using testing::HasSubstr;

constexpr int64_t kAmple = int64_t{1} << 30;

TensorId Add(JobBuilder& builder, const Tensor& tensor) {
  return builder.AddInput({.dtype = tensor.dtype,
                           .shape = tensor.shape,
                           .owned = {tensor.bytes.begin(), tensor.bytes.end()}});
}

Job JobFor(const ScanCase& scan, DeviceChoice device) {
  JobBuilder builder(kAmple);
  ScanSpec spec{.op = scan.op,
                .options = scan.options,
                .input = Add(builder, scan.input),
                .dtype = scan.dtype,
                .output = scan.output,
                .indices = scan.indices,
                .totals = scan.totals};
  if (scan.coefficients) spec.coefficients = Add(builder, *scan.coefficients);
  if (scan.init) spec.init = Add(builder, *scan.init);
  if (!scan.offsets.empty()) {
    spec.offsets = Add(builder, Tensor::Of(kI64, {scan.offsets.begin(), scan.offsets.end()}));
  }
  Require(builder.AddScan(spec));
  return std::move(builder).Build(device);
}

struct Finished {
  Job job;
  Outcome outcome;

  Tensor Result(std::optional<TensorId> id) const {
    if (!id) return {};
    const JobTensor& tensor = job.tensors[*id];
    return {tensor.dtype, tensor.shape, {tensor.owned.begin(), tensor.owned.end()}};
  }

  kernels::test::ScanResult Scan() const {
    const auto& step = std::get<ScanStep>(job.steps.front());
    return {Result(step.output), Result(step.indices), Result(step.totals)};
  }
};

// A device with one stream, on which nothing starts until the test lets it.
class HeldDevice final : public Device, DeviceStream {
 public:
  HeldDevice(std::unique_ptr<Device> real, bool is_gpu)
      : real_(std::move(real)), info_{is_gpu ? "gpu0" : "cpu", "", is_gpu, 0, 1} {}

  const DeviceInfo& info() const override { return info_; }
  DeviceStream& stream(int /*index*/) override { return *this; }

  // The next job stops on entry, until Release.
  void Hold() { holds_ = true; }
  void AwaitHeld() { held_.acquire(); }
  void Release() { released_.release(); }
  int launches() const { return launches_; }

 private:
  absl::StatusOr<kernels::Environment> Enter() override {
    if (holds_.exchange(false)) {
      held_.release();
      released_.acquire();
    } else {
      ++launches_;
    }
    return real_->stream(0).Enter();
  }
  bool SharesHostMemory() const override { return real_->stream(0).SharesHostMemory(); }
  absl::Status Upload(std::span<const Piece> pieces, std::byte* block) override {
    return real_->stream(0).Upload(pieces, block);
  }
  absl::Status Download(std::span<const Piece> pieces, const std::byte* block) override {
    return real_->stream(0).Download(pieces, block);
  }

  std::unique_ptr<Device> real_;
  DeviceInfo info_;
  std::atomic<bool> holds_ = false;
  std::atomic<int> launches_ = 0;
  std::binary_semaphore held_{0};
  std::binary_semaphore released_{0};
};

// On the CPU back end, a second CPU plays the GPU.
class EngineTest : public kernels::test::BackendTest {
 protected:
  void Start(int64_t max_pending_bytes = kAmple, int64_t gpu_memory = kAmple) {
    auto real = GetParam() == Backend::kCpu ? OpenCpu(1) : OpenGpu(0, gpu_memory);
    Require(real.status());
    auto gpu = std::make_unique<HeldDevice>(*std::move(real), true);
    gpu_ = gpu.get();
    std::vector<std::unique_ptr<Device>> devices;
    devices.push_back(std::move(gpu));
    devices.push_back(OpenCpu(1));
    engine_ = std::make_unique<Engine>(std::move(devices), max_pending_bytes);
  }

  std::future<Finished> Submit(Job job, bool gave_up = false) {
    auto promise = std::make_shared<std::promise<Finished>>();
    engine_->Submit(std::move(job), {[promise](Job& done, const Outcome& outcome) {
                                       promise->set_value({std::move(done), outcome});
                                     },
                                     [gave_up] { return gave_up; }});
    return promise->get_future();
  }

  std::future<Finished> Submit(const ScanCase& scan) {
    return Submit(JobFor(scan, DeviceChoice::kGpu));
  }

  // Jobs wait from here until the device is released.
  void OccupyGpu() {
    gpu_->Hold();
    Submit({kSum, Tensor::Of(kF32, {1})});
    gpu_->AwaitHeld();
  }

  HeldDevice* gpu_ = nullptr;
  std::unique_ptr<Engine> engine_;
};

TEST_P(EngineTest, WaitingScansShareOneLaunchAndKeepTheirBits) {
  Start();
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const ScanCase like = RandomScan(random, {4}, -1, false);
    if (like.coefficients) continue;
    std::vector<ScanCase> scans(6, like);
    std::vector<std::future<Finished>> futures;
    OccupyGpu();
    for (ScanCase& scan : scans) {
      const int64_t length = 1 + kernels::test::RandomLength(random, 1500);
      scan.input = random.InputFor(like.op, like.input.dtype,
                                   random.OneIn(2) ? Shape{length} : Shape{3, length});
      scan.options.wrap = true;
      if (random.OneIn(3)) scan.offsets = {0, 0, length / 3, length};
      if (scan.init) {
        scan.init =
            Tensor::Generate(like.init->dtype, random.OneIn(2) ? Shape{} : scan.shapes().totals,
                             [&](int64_t) { return random.Int(0, 1); });
      }
      futures.push_back(Submit(scan));
    }
    const int launches = gpu_->launches();
    gpu_->Release();
    for (size_t i = 0; i < scans.size(); ++i) {
      const Finished finished = futures[i].get();
      ASSERT_EQ(finished.outcome.status, absl::OkStatus());
      ASSERT_EQ(finished.outcome.batch_size, 6);
      ASSERT_TRUE(Agrees(finished.Scan(), ReferenceFor(scans[i]))) << scans[i];
      ASSERT_TRUE(SameBits(finished.Scan(), RunScan(scans[i], {}))) << scans[i];
    }
    ASSERT_EQ(gpu_->launches(), launches + 1);
  }
}

TEST_P(EngineTest, ScansThatDifferInAnyOptionAreNotJoined) {
  Start();
  const Tensor input = Tensor::Of(kF32, {1, -0.0, 3, 4});
  const std::vector<ScanCase> scans = {
      {kSum, input},
      {kMax, input},
      {.op = kMax, .input = input, .indices = true},
      {kSum, Tensor::Of(kF64, {1, 2}), {}, kF32},
      {kSum, input, {}, kF64},
      {kSum, input, {.exclusive = true}},
      {kSum, input, {.reverse = true}},
      {kSum, input, {.include_initial = true}},
      {kSum, input, {.skip_nan = true}},
      {kSum, input, {.wrap = true}},
      {kSum, input.Reshaped({2, 2}), {.axis = 0}},
      {.op = kSum, .input = input, .init = Tensor::Of(kF64, {1})},
      {.op = kSum, .input = input, .totals = true},
      {.op = kSum, .input = input, .output = false, .totals = true},
      {kRecurrence, input, {.coefficient = 0.0}},
      {kRecurrence, input, {.coefficient = -0.0}},
      {.op = kRecurrence, .input = input, .coefficients = input}};
  OccupyGpu();
  std::vector<std::future<Finished>> futures;
  futures.reserve(scans.size());
  for (const ScanCase& scan : scans) futures.push_back(Submit(scan));
  gpu_->Release();
  for (size_t i = 0; i < scans.size(); ++i) {
    const Finished finished = futures[i].get();
    EXPECT_EQ(finished.outcome.batch_size, 1) << scans[i];
    EXPECT_TRUE(Agrees(finished.Scan(), ReferenceFor(scans[i]))) << scans[i];
  }
}

TEST_P(EngineTest, WaitingHistogramsShareOneLaunch) {
  Start();
  Random random(1);
  for (const kernels::Bins& bins : {kernels::Bins::Even(7), kernels::Bins::Unit(3)}) {
    std::vector<Tensor> inputs;
    std::vector<std::future<Finished>> futures;
    OccupyGpu();
    for (int i = 0; i < 4; ++i) {
      JobBuilder builder(kAmple);
      inputs.push_back(random.InputFor(kSum, kF32, {20, 50}));
      Require(builder.AddHistogram(
          {.input = Add(builder, inputs.back()), .targets = {{.bins = bins}}}));
      futures.push_back(Submit(std::move(builder).Build(DeviceChoice::kGpu)));
    }
    gpu_->Release();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Finished finished = futures[i].get();
      const HistogramTarget& target = std::get<HistogramStep>(finished.job.steps[0]).targets[0];
      const auto alone = kernels::test::RunHistogram({inputs[i], {{bins}}}, {}).front();
      EXPECT_EQ(finished.outcome.batch_size, 4);
      EXPECT_EQ(finished.Result(target.edges), alone.edges);
      EXPECT_EQ(finished.Result(target.counts), alone.counts);
      EXPECT_EQ(finished.Result(target.outliers), alone.outliers);
    }
  }
}

TEST_P(EngineTest, AnErrorOrACancellationDoesNotTouchBatchMates) {
  Start();
  OccupyGpu();
  const ScanCase good{kSum, Tensor::Of(kI64, {1, 2, 3})};
  auto before = Submit(good);
  auto overflows = Submit({kSum, Tensor::Of(kI64, {0x1p62, 0x1p62})});
  auto cancelled = Submit(JobFor(good, DeviceChoice::kGpu), /*gave_up=*/true);
  auto after = Submit(good);
  gpu_->Release();
  EXPECT_EQ(before.get().Scan().output.Values(), (Numbers{1, 3, 6}));
  EXPECT_EQ(after.get().Scan().output.Values(), (Numbers{1, 3, 6}));
  const absl::Status status = overflows.get().outcome.status;
  EXPECT_TRUE(absl::IsOutOfRange(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("position 1 of line 0"));
  const Outcome outcome = cancelled.get().outcome;
  EXPECT_TRUE(absl::IsCancelled(outcome.status));
  EXPECT_EQ(outcome.device, "");
}

TEST_P(EngineTest, ABatchHasABoundedSize) {
  Start();
  OccupyGpu();
  std::vector<std::future<Finished>> futures(Batcher::kMaxTasks + 2);
  for (auto& future : futures) future = Submit({kSum, Tensor::Of(kF32, {1, 2})});
  gpu_->Release();
  EXPECT_EQ(futures.front().get().outcome.batch_size, int{Batcher::kMaxTasks});
  EXPECT_EQ(futures.back().get().outcome.batch_size, 2);
}

TEST_P(EngineTest, AutoGoesBySizeAndAChoiceIsKept) {
  Start();
  const auto device_for = [&](int64_t size, DeviceChoice choice) {
    return Submit(JobFor({kSum, Tensor::Zeros(kF32, {size})}, choice)).get().outcome.device;
  };
  EXPECT_EQ(device_for(kGpuThreshold - 1, DeviceChoice::kAuto), "cpu");
  EXPECT_EQ(device_for(kGpuThreshold, DeviceChoice::kAuto), "gpu0");
  EXPECT_EQ(device_for(kGpuThreshold, DeviceChoice::kCpu), "cpu");
  EXPECT_EQ(device_for(1, DeviceChoice::kGpu), "gpu0");
}

TEST_P(EngineTest, PendingBytesAreBoundedAndGivenBack) {
  const ScanCase scan{kSum, Tensor::Zeros(kF32, {1000})};
  const int64_t bytes = JobFor(scan, DeviceChoice::kGpu).bytes;
  EXPECT_GE(bytes, 8000);
  Start(bytes * 3 / 2);
  gpu_->Hold();
  auto first = Submit(scan);
  gpu_->AwaitHeld();
  EXPECT_EQ(engine_->pending_bytes(), bytes);
  const absl::Status refused = Submit(scan).get().outcome.status;
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_THAT(std::string(refused.message()), HasSubstr("retry later"));
  gpu_->Release();
  EXPECT_EQ(first.get().outcome.status, absl::OkStatus());
  // A caller that has its answer finds the room that its last call took.
  for (int i = 0; i < 200; ++i) ASSERT_EQ(Submit(scan).get().outcome.status, absl::OkStatus());
  EXPECT_EQ(engine_->pending_bytes(), 0);
}

TEST_P(EngineTest, OperandsLargerThanThePinnedBuffersArriveWhole) {
  Start();
  Random random(1);
  const Shape shape = {1300003};
  const ScanCase scan{.op = kRecurrence,
                      .input = random.InputFor(kSum, kF32, shape),
                      .dtype = kF64,
                      .coefficients = random.InputFor(kProd, kF16, shape),
                      .totals = true};
  EXPECT_TRUE(SameBits(Submit(scan).get().Scan(), RunScan(scan, {})));
}

TEST_P(EngineTest, AStepCanReadAnEarlierStepsResult) {
  Start();
  JobBuilder builder(kAmple);
  const TensorId samples = Add(builder, Tensor::Of(kU8, {2, 0, 2, 1, 2}));
  Require(builder.AddHistogram({.input = samples, .targets = {{.bins = kernels::Bins::Unit(3)}}}));
  const TensorId counts = std::get<HistogramStep>(builder.job().steps[0]).targets[0].counts;
  Require(builder.AddScan({.op = kSum, .input = counts}));
  const Finished finished = Submit(std::move(builder).Build(DeviceChoice::kGpu)).get();
  EXPECT_EQ(finished.Result(std::get<ScanStep>(finished.job.steps[1]).output).Values(),
            (Numbers{1, 2, 5}));
}

TEST_P(EngineTest, StoppingFinishesWhatWaits) {
  Start();
  OccupyGpu();
  auto waiting = Submit({kSum, Tensor::Of(kF32, {1, 2})});
  gpu_->Release();
  engine_.reset();
  ASSERT_EQ(waiting.wait_for(std::chrono::seconds(0)), std::future_status::ready);
  EXPECT_EQ(waiting.get().Scan().output.Values(), (Numbers{1, 3}));
}

UPSWEEP_ON_EVERY_BACKEND(EngineTest);

TEST(PoolOnGpu, AJobPastTheCapFailsAlone) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  const auto gpu = OpenGpu(0, 64 << 20);
  Require(gpu.status());
  Job large = JobFor({kSum, Tensor::Zeros(kF32, {32 << 20})}, DeviceChoice::kGpu);
  Job small = JobFor({kSum, Tensor::Zeros(kF32, {32})}, DeviceChoice::kGpu);
  EXPECT_TRUE(absl::IsResourceExhausted(Execute(large, (*gpu)->stream(0))));
  EXPECT_EQ(Execute(small, (*gpu)->stream(0)), absl::OkStatus());
}

}  // namespace
}  // namespace upsweep::server
