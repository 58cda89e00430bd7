// Decides how each operand of a job travels, and says so in the request.

#ifndef UPSWEEP_CLIENT_CPP_SRC_PLACER_H_
#define UPSWEEP_CLIENT_CPP_SRC_PLACER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/src/plan.h"
#include "client/cpp/src/region.h"

namespace upsweep::internal {

struct Placement {
  Transport transport = Transport::kAuto;
  // The server's, if it is known.
  std::optional<int64_t> max_request_bytes;
  // The region that the server has these bytes in, or null.
  std::function<std::shared_ptr<Region>(std::span<const std::byte>)> find_region;
};

// Serves one chain, a step at a time. What a step cannot stream itself goes through a copy step
// before or after it.
class Placer {
 public:
  Placer(const Chain& chain, const Placement& placement, Plan& plan);

  // Returns the step's message, which joins the request at EndStep.
  v1::Step& BeginStep(int index, bool reverse = false);
  void EndStep();

  // The step's `input`, which it may be unable to take as a stream.
  absl::StatusOr<Form> AddMain(const Operand& input, v1::Tensor* tensor, bool streamable = true);
  // Null unless that is streamed.
  StreamedInput* streamed_main() { return feed_.inputs.empty() ? nullptr : feed_.inputs.data(); }
  // `in_step`: whether it can be streamed beside the main one.
  absl::StatusOr<Form> AddInput(const char* field, const Operand& input, v1::Tensor* tensor,
                                bool in_step = false);

  // A result that goes where `out` says.
  absl::Status AddResult(Result result, const Output& out,
                         absl::FunctionRef<v1::Destination*()> destination);
  // One that is always in the reply.
  void AddInlineResult(Result result);
  bool IsReadLater(Result::Part part, int histogram) const;

  // After the last step.
  void Finish();

 private:
  enum class Role : uint8_t { kMain, kBesideMain, kOther };
  struct Produced {
    StepResult name;
    Form form;
  };

  absl::StatusOr<Form> Add(const char* field, const Operand& input, v1::Tensor* tensor, Role role,
                           bool streamable);
  absl::StatusOr<Form> AddStepResult(const char* field, StepResult name, v1::Tensor* tensor);
  absl::Status AddHost(const char* field, const HostInput& host, v1::Tensor* tensor, Role role,
                       bool streamable);
  void Stream(const char* field, const HostInput& host, v1::Tensor* tensor, Feed& feed);
  absl::Status AddHostResult(Result& result, absl::FunctionRef<v1::Destination*()> destination);
  void Stream(Result& result, v1::Destination* destination);
  void NoteOverlaps(Result& result) const;
  void Remember(Result& result);

  std::shared_ptr<Region> FindRegion(std::span<const std::byte> bytes, Dtype dtype) const;
  void Share(const Region& region, std::span<const std::byte> bytes, Dtype dtype,
             v1::Shared* place);
  bool chunks_forced() const;

  const Chain& chain_;
  const Placement& placement_;
  Plan& plan_;
  // What inline operands may still take.
  int64_t request_room_;
  int64_t reply_room_;
  uint32_t operands_ = 0;
  int64_t sent_bytes_ = 0;
  int64_t received_bytes_ = 0;
  // For each of the chain's steps: its number in the request.
  std::vector<int> numbers_;
  std::vector<Produced> produced_;

  // Of the step under way.
  int index_ = 0;
  std::unique_ptr<v1::Step> step_;
  Feed feed_;
  // The server overwrites an input, which a step that streams cannot.
  bool in_place_ = false;
  size_t first_result_ = 0;
  // Results that a copy step is to stream.
  std::vector<size_t> staged_;
};

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_PLACER_H_
