#include <algorithm>

#include "server/streams/cutter.h"

namespace upsweep::server {
namespace {

class CopyCutter final : public Cutter {
 public:
  CopyCutter(const JobTensor& output, int64_t piece_elements)
      : output_(output), capacity_(piece_elements) {}

  std::optional<PieceRanges> Peek() override {
    range_.count = std::min(capacity_, output_.size() - copied_);
    range_.first = output_.reversed ? output_.size() - copied_ - range_.count : copied_;
    if (range_.count == 0) return std::nullopt;
    return PieceRanges{range_, {}, range_};
  }

  absl::Status Launch(const PieceSite& site) override {
    copied_ += range_.count;
    return CopyBytes(site.addresses[2], site.addresses[0], range_.count * SizeOf(output_.dtype),
                     site.environment);
  }

 private:
  const JobTensor& output_;
  int64_t capacity_;
  int64_t copied_ = 0;
  kernels::ElementRange range_;
};

}  // namespace

std::unique_ptr<Cutter> CutCopy(const JobTensor& output, int64_t piece_elements) {
  return std::make_unique<CopyCutter>(output, piece_elements);
}

}  // namespace upsweep::server
