// Every way to a real server gives the same bits, and those agree with a plain loop.

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/client/client_servers.h"

namespace upsweep::test {
namespace {

// It holds every 64-bit integer exactly.
using Real = long double;

enum class Way : uint8_t { kStreamed, kRing, kShared, kResident, kCallbacks };
constexpr std::array kWays = {Way::kStreamed, Way::kRing, Way::kShared, Way::kResident,
                              Way::kCallbacks};

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}
  uint64_t Bits() { return engine_(); }
  int64_t Below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  bool OneIn(int n) { return Below(n) == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

int64_t Count(const Shape& shape) { return ByteSize(Dtype::kU8, shape).value(); }

template <typename Visit>
auto WithType(Dtype dtype, Visit visit) {
  switch (dtype) {
    case Dtype::kBool:
    case Dtype::kU8:
      return visit(uint8_t{});
    case Dtype::kI8:
      return visit(int8_t{});
    case Dtype::kI16:
      return visit(int16_t{});
    case Dtype::kI32:
      return visit(int32_t{});
    case Dtype::kI64:
      return visit(int64_t{});
    case Dtype::kU16:
      return visit(uint16_t{});
    case Dtype::kU32:
      return visit(uint32_t{});
    case Dtype::kU64:
      return visit(uint64_t{});
    case Dtype::kF16:
      return visit(Float16{});
    case Dtype::kBf16:
      return visit(BFloat16{});
    case Dtype::kF32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

Real At(const Tensor& tensor, int64_t i) {
  return WithType(tensor.dtype(), [&]<typename T>(T value) -> Real {
    std::memcpy(&value, tensor.bytes().data() + i * sizeof value, sizeof value);
    if constexpr (std::is_class_v<T>) {
      return ToFloat(value);
    } else {
      return tensor.dtype() == Dtype::kBool ? value != 0 : value;
    }
  });
}

// Not of 16-bit floats.
template <typename Next>
Tensor Make(Dtype dtype, const Shape& shape, Next next) {
  std::string bytes;
  for (int64_t i = Count(shape); i > 0; --i) {
    WithType(dtype, [&]<typename T>(T value) {
      if constexpr (!std::is_class_v<T>) value = static_cast<T>(next());
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    });
  }
  return Tensor::FromBytes(dtype, shape, bytes).value();
}

Shape RandomShape(Random& random, int64_t least_rank, int64_t most) {
  Shape shape(least_rank + random.Below(3));
  for (int64_t& extent : shape) extent = random.OneIn(25) ? 0 : 1 + random.Below(6);
  if (!shape.empty())
    shape[random.Below(std::ssize(shape))] = 1 + random.Below(random.OneIn(3) ? most : 50);
  return shape;
}

// Puts one call's operands where a way needs them, and fetches its results.
class Stage {
 public:
  Stage(const Client& client, Way way, Device device, Random& random)
      : client_(client), way_(way), device_(device) {
    if (way == Way::kShared) call_.transport = Transport::kShared;
    if (way == Way::kRing) call_.transport = Transport::kRing;
    if (way == Way::kStreamed) call_.transport = Transport::kStreamed;
    if (way == Way::kCallbacks) {
      call_.transport = random.Pick({Transport::kAuto, Transport::kStreamed, Transport::kRing});
    }
    call_.connections = 1 + static_cast<int>(random.Below(3));
    call_.chunk_bytes = 300 + random.Below(20'000);
  }

  const CallOptions& call() const { return call_; }

  Operand In(const Tensor& tensor) {
    if (way_ == Way::kResident) return client_.Put(tensor, {device_}).value();
    if (way_ == Way::kCallbacks) return SourceOf(tensor);
    if (way_ != Way::kShared) return tensor;
    std::ranges::copy(tensor.bytes(), Like(tensor).bytes().begin());
    return arrays_.back();
  }

  Output Out(const Tensor& expected) {
    if (way_ == Way::kResident) return NewResident{};
    if (way_ == Way::kCallbacks) return SinkInto(sunk_.emplace_back());
    return way_ == Way::kShared ? Output(Like(expected)) : Output();
  }

  // In the order of the calls to Out.
  void Expect(const Tensor& expected, const Tensor& host, const ResidentTensor& resident) {
    if (way_ == Way::kCallbacks) {
      EXPECT_TRUE(sunk_.at(fetched_++) == BytesOf(expected));
      return;
    }
    const Tensor actual = way_ == Way::kResident ? client_.Read(resident).value() : host;
    EXPECT_EQ(actual.dtype(), expected.dtype());
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_TRUE(BytesOf(actual) == BytesOf(expected));
  }

  void ExpectUsed(const Execution& execution, const Tensor& input) const {
    EXPECT_EQ(execution.device == "cpu", device_ == Device::kCpu);
    if (call_.transport == Transport::kAuto || input.size() == 0) return;
    EXPECT_EQ(execution.transport, call_.transport);
  }

 private:
  const SharedArray& Like(const Tensor& tensor) {
    return arrays_.emplace_back(client_.Allocate(tensor.dtype(), tensor.shape(), call_).value());
  }

  const Client& client_;
  const Way way_;
  const Device device_;
  CallOptions call_;
  std::deque<SharedArray> arrays_;
  std::deque<std::string> sunk_;
  size_t fetched_ = 0;
};

struct ScanCase {
  ScanCase(Random& random, Device device) {
    op = random.Pick({Operator::kSum, Operator::kProd, Operator::kMin, Operator::kMax,
                      Operator::kLogSumExp, Operator::kRecurrence});
    const Dtype dtype =
        random.Pick({Dtype::kI8, Dtype::kI32, Dtype::kI64, Dtype::kF32, Dtype::kF64});
    const Shape shape = RandomShape(random, 1, 6000);
    const auto real = [&] { return static_cast<double>(random.Below(200'001)) / 1e5 - 1; };
    input = Make(dtype, shape, [&] {
      if (op != Operator::kProd) return 20 * real();
      return (random.OneIn(2) ? 1 : -1) * (IsFloat(dtype) ? 1 + real() / 100 : 1);
    });
    axis = random.Below(std::ssize(shape));
    options = {.axis = static_cast<int>(axis - (random.OneIn(2) ? std::ssize(shape) : 0)),
               .exclusive = random.OneIn(3),
               .reverse = random.OneIn(2),
               .init = int64_t{2},
               .totals = random.OneIn(2) ? Totals::kAlso : Totals::kNone,
               .indices = (op == Operator::kMin || op == Operator::kMax) && random.OneIn(2),
               .device = device};
    options.include_initial = !options.exclusive && random.OneIn(3);
    cuts = {0, shape[axis]};
    if (random.OneIn(3)) {
      for (int64_t i = random.Below(5); i > 0; --i) cuts.push_back(random.Below(shape[axis] + 1));
      std::ranges::sort(cuts);
      offsets = Tensor::FromVector(cuts);
      options.offsets = *offsets;
    }
    if (op == Operator::kRecurrence) {
      // Either one for each element, or one for each place on the last axis.
      a = Make(Dtype::kF32, random.OneIn(2) ? shape : Shape{shape.back()}, real);
      options.coefficient = *a;
    }
  }

  Real Step(Real state, int64_t i) const {
    const Real x = At(input, i);
    if (op == Operator::kSum) return state + x;
    if (op == Operator::kProd) return state * x;
    if (op == Operator::kMin) return std::min(state, x);
    if (op == Operator::kMax) return std::max(state, x);
    if (op == Operator::kRecurrence) return At(*a, i % a->size()) * state + x;
    return std::log(std::exp(static_cast<double>(state)) + std::exp(static_cast<double>(x)));
  }

  // How many of the result's values differ from a plain loop's.
  int64_t CountWrong(const ScanResult& result) const {
    const Shape& shape = input.shape();
    const int64_t outer = Count({shape.begin(), shape.begin() + axis});
    const int64_t inner = Count({shape.begin() + axis + 1, shape.end()});
    const int64_t segments = std::ssize(cuts) - 1;
    const int64_t extra = options.include_initial ? 1 : 0;
    int64_t wrong = 0;
    const auto check = [&](const Tensor& tensor, int64_t i, Real expected) {
      const Real margin = IsFloat(tensor.dtype()) ? 1e-6 * (1 + std::abs(expected)) : 0;
      wrong += i < tensor.size() && std::abs(At(tensor, i) - expected) <= margin ? 0 : 1;
    };
    for (int64_t line = 0; line < outer * segments * inner; ++line) {
      const int64_t slab = line / inner / segments;
      const int64_t segment = line / inner % segments;
      const int64_t length = cuts[segment + 1] - cuts[segment];
      Real state = 2;
      int64_t index = -1;
      int64_t emitted = 0;
      const auto emit = [&] {
        const int64_t k = options.reverse ? length + extra - ++emitted : emitted++;
        const int64_t row =
            slab * (shape[axis] + extra * segments) + cuts[segment] + extra * segment + k;
        check(result.output, row * inner + line % inner, state);
        if (options.indices) check(result.indices, row * inner + line % inner, index);
      };
      if (options.include_initial) emit();
      for (int64_t step = 0; step < length; ++step) {
        const int64_t k = options.reverse ? length - 1 - step : step;
        const int64_t i = (slab * shape[axis] + cuts[segment] + k) * inner + line % inner;
        if (options.exclusive) emit();
        state = Step(state, i);
        if (state == At(input, i)) index = k;
        if (!options.exclusive) emit();
      }
      if (options.totals == Totals::kAlso) check(result.totals, line, state);
    }
    return wrong;
  }

  Operator op;
  Tensor input;
  int64_t axis;
  std::vector<int64_t> cuts;
  std::optional<Tensor> offsets;
  std::optional<Tensor> a;
  ScanOptions options;
};

void CheckScan(const Client& client, Device device, Random& random) {
  const ScanCase c(random, device);
  const ScanResult expected =
      client.Scan(c.op, c.input, c.options, {.transport = Transport::kInline}).value();
  EXPECT_EQ(c.CountWrong(expected), 0);

  for (const Way way : kWays) {
    SCOPED_TRACE(absl::StrCat("way ", static_cast<int>(way)));
    Stage stage(client, way, device, random);
    ScanOptions options = c.options;
    if (c.offsets) options.offsets = stage.In(*c.offsets);
    if (c.a) options.coefficient = stage.In(*c.a);
    options.out = stage.Out(expected.output);
    if (options.indices) options.indices_out = stage.Out(expected.indices);
    if (options.totals == Totals::kAlso) options.totals_out = stage.Out(expected.totals);
    const auto result = client.Scan(c.op, stage.In(c.input), options, stage.call());
    ASSERT_TRUE(result.ok()) << result.status();
    stage.ExpectUsed(result->execution, c.input);
    stage.Expect(expected.output, result->output, result->resident_output);
    if (options.indices) stage.Expect(expected.indices, result->indices, result->resident_indices);
    if (options.totals == Totals::kAlso) {
      stage.Expect(expected.totals, result->totals, result->resident_totals);
    }
  }
}

void CheckHistogram(const Client& client, Device device, Random& random) {
  const auto dtype = static_cast<Dtype>(1 + random.Below(static_cast<int>(Dtype::kF64)));
  const bool channels = random.OneIn(3);
  Shape samples = RandomShape(random, 1, 6000);
  Shape shape = samples;
  if (channels) shape.push_back(3);
  // Any bits: NaN, infinities, subnormals, and integers that f64 cannot hold.
  std::string bytes(ByteSize(dtype, shape).value(), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.OneIn(9) ? 0xff : random.Bits());
  const Tensor input = Tensor::FromBytes(dtype, shape, bytes).value();
  const Tensor weights = Make(Dtype::kI16, samples, [&] { return random.Below(100); });

  HistogramOptions options{.bins = EvenBins{1 + random.Below(20)},
                           .absolute = random.OneIn(2),
                           .per_row = samples.back() > 20 && random.OneIn(3),
                           .device = device};
  if (channels) options.channels = {{2}, {0, EvenBins{3, Range{-1, 100}}}, {1, EvenBins{7}}};
  if (random.OneIn(2)) options.weights = weights;
  const auto expected = client.Histogram(input, options, {.transport = Transport::kInline});
  // One sample can be too large for its range to be widened, in which case every way must say so.
  for (size_t h = 0; expected.ok() && h < expected->histograms.size(); ++h) {
    const Histogram& histogram = expected->histograms[h];
    const int64_t bins = histogram.counts.shape().back();
    const std::vector<double> edges = ToVector<double>(histogram.edges);
    std::vector<int64_t> counts(histogram.counts.size());
    for (int64_t i = 0; i < Count(samples); ++i) {
      Real x = At(input, channels ? 3 * i + options.channels[h].index : i);
      if (options.absolute) x = std::abs(x);
      const int64_t row = options.per_row ? i / samples.back() : 0;
      const double* first = &edges[row * (bins + 1) % std::ssize(edges)];
      if (!(first[0] <= x && x <= first[bins])) continue;
      ++counts[row * bins + (std::upper_bound(first, first + bins, x) - first - 1)];
    }
    EXPECT_EQ(ToVector<int64_t>(histogram.counts), counts);
  }

  for (const Way way : kWays) {
    SCOPED_TRACE(absl::StrCat("way ", static_cast<int>(way)));
    Stage stage(client, way, device, random);
    HistogramOptions moved = options;
    if (options.weights) moved.weights = stage.In(weights);
    if (expected.ok() && !channels) moved.out = stage.Out(expected->histograms[0].counts);
    const auto result = client.Histogram(stage.In(input), moved, stage.call());
    ASSERT_EQ(result.status().code(), expected.status().code()) << result.status();
    if (!result.ok()) continue;
    stage.ExpectUsed(result->execution, input);
    for (size_t h = 0; h < expected->histograms.size(); ++h) {
      const Histogram& one = expected->histograms[h];
      const Histogram& other = result->histograms.at(h);
      for (const auto part : {&Histogram::edges, &Histogram::weight_sums, &Histogram::below,
                              &Histogram::above, &Histogram::nan}) {
        EXPECT_TRUE(BytesOf(one.*part) == BytesOf(other.*part));
      }
      if (channels) {
        EXPECT_TRUE(BytesOf(one.counts) == BytesOf(other.counts));
      } else {
        stage.Expect(one.counts, other.counts, other.resident_counts);
      }
    }
  }
}

// Many calls at once, so that they wait for the device together.
void CheckBatches(const Client& client, Device device) {
  Random random(0);
  std::vector<Tensor> inputs;
  std::vector<std::string> alone;
  for (int i = 0; i < 64; ++i) {
    // The shortest would run as they arrive.
    inputs.push_back(Make(Dtype::kF32, {5000 + random.Below(3000)},
                          [&] { return static_cast<double>(random.Below(1000)) / 77; }));
    alone.push_back(
        BytesOf(client.Scan(Operator::kLogSumExp, inputs[i], {.device = device}).value().output));
  }
  int64_t largest = 0;
  for (int round = 0; round < 200 && largest < 2; ++round) {
    std::vector<Call<ScanResult>> calls;
    calls.reserve(inputs.size());
    for (const Tensor& input : inputs) {
      calls.push_back(client.ScanAsync(Operator::kLogSumExp, input, {.device = device}));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ScanResult result = calls[i].Get().value();
      EXPECT_TRUE(BytesOf(result.output) == alone[i]) << i;
      largest = std::max(largest, result.execution.batch_size);
    }
  }
  EXPECT_GT(largest, 1);
}

class EveryWay : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kGpu && !HasGpu()) GTEST_SKIP() << "no GPU";
  }

  void ForSeeds(int seeds, void (*check)(const Client&, Device, Random&)) const {
    for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
      SCOPED_TRACE(absl::StrCat("seed ", seed));
      Random random(seed);
      check(client_, GetParam(), random);
    }
  }

  const Client client_ = CommonServer().Connect();
};

TEST_P(EveryWay, ScansAlike) { ForSeeds(80, CheckScan); }

TEST_P(EveryWay, BinsAlike) { ForSeeds(120, CheckHistogram); }

TEST_P(EveryWay, BatchesAlike) {
  CheckBatches(CommonServer().Connect({.connections = 4}), GetParam());
}

TEST_P(EveryWay, ScansMoreThanARingAndAWindowHold) {
  const std::vector<int64_t> input = Numbers(4'600'003);
  std::vector<int64_t> output(input.size());
  for (const bool reverse : {false, true}) {
    const std::vector<int64_t> expected = Sums(input, reverse);
    for (const Transport transport : {Transport::kAuto, Transport::kStreamed}) {
      std::ranges::fill(output, 0);
      const auto result = client_.Scan(Operator::kSum, input,
                                       {.reverse = reverse, .device = GetParam(), .out = output},
                                       {.transport = transport, .chunk_bytes = 999'999});
      ASSERT_TRUE(result.ok()) << result.status();
      EXPECT_TRUE(output == expected) << reverse << Name(transport);
      EXPECT_EQ(result->execution.transport,
                transport == Transport::kAuto ? Transport::kRing : transport);
      EXPECT_EQ(result->execution.connections > 1, transport == Transport::kStreamed);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryWay, testing::Values(Device::kCpu, Device::kGpu),
                         [](const auto& info) {
                           return info.param == Device::kGpu ? "Gpu" : "Cpu";
                         });

}  // namespace
}  // namespace upsweep::test
