#include "upsweep/kernels/state/scan.h"

#include <algorithm>
#include <cstring>
#include <variant>

#include "absl/strings/str_format.h"
#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/state/stretches.h"

namespace upsweep::kernels {
namespace {

using Cuts = ScanForm::Cuts;

// A carry is saved without its last word, which is `overflowed` and padding.
constexpr int64_t kFlagBytes = 8;
constexpr int64_t kMostHeaderBytes = 1024;

// Whether no arithmetic on it can overflow, and its index is that of an element gone by.
template <class State>
bool IsSound(const State& state, int64_t position) {
  constexpr int64_t kMostExponent = int64_t{1} << 60;
  if constexpr (requires { state.index; }) {
    return state.index >= -2 && state.index < position;
  } else if constexpr (requires { state.a; }) {
    return IsSound(state.a, position);
  } else if constexpr (requires { state.peak; }) {
    return IsSound(state.sum, position);
  } else if constexpr (requires { state.exponent >> 1; }) {
    return state.exponent >= -kMostExponent && state.exponent <= kMostExponent;
  } else {
    return true;
  }
}

template <class Op>
bool IsSound(const Carry<Op>& carry, int64_t position) {
  static_assert(sizeof(carry) == 5 * sizeof(carry.tiles) + kFlagBytes);
  return IsSound(carry.tiles, position) && IsSound(carry.groups, position) &&
         IsSound(carry.leaves, position) && IsSound(carry.leaf, position) &&
         IsSound(carry.running, position);
}

StateFields FieldsOf(const ScanForm& form) {
  const ScanOptions& options = form.options;
  // This does not compile while an option is missing.
  const auto& [axis, exclusive, reverse, include_initial, skip_nan, wrap, coefficient, alpha,
               adjust, lagged] = options;
  StateFields fields = {{"kind", "scan"},
                        {"op", TraitsOf(form.op).name},
                        {"input", Name(form.input)},
                        {"dtype", Name(form.output)},
                        {"shape", ShapeField(*SplitAt(form.shape, axis))}};
  AddFlags(fields, {{"exclusive", exclusive},
                    {"reverse", reverse},
                    {"skip_nan", skip_nan},
                    {"wrap", wrap},
                    {"adjust", adjust},
                    {"coefficients", form.has_coefficients},
                    {"resets", form.cuts == Cuts::kResets}});
  if (coefficient) fields["coefficient"] = FieldText(*coefficient);
  if (alpha) fields["alpha"] = FieldText(*alpha);
  if (form.cuts == Cuts::kOffsets) fields["segments"] = absl::StrCat(form.segments);
  if (form.cuts == Cuts::kKeys) fields["by"] = Name(form.key_type);
  return fields;
}

// One value as it is, and several by their checksum.
std::string InitField(std::string_view init, DType dtype) {
  uint64_t bits = 0;
  if (init.empty()) return "";
  if (init.size() > sizeof(bits)) return absl::StrFormat("crc32 %08x", ChecksumOf(init));
  std::memcpy(&bits, init.data(), sizeof(bits));
  if (dtype == DType::kF64) return FieldText(BitCast<double>(bits));
  return dtype == DType::kU64 ? absl::StrCat(bits) : absl::StrCat(static_cast<int64_t>(bits));
}

// Whether any so many elements could take an integer scan from `prefix` out of its type.
bool CouldOverflow(const ScanForm& form, uint64_t prefix, int64_t elements) {
  const IntegerRange input = RangeOf(form.input);
  const IntegerRange output = RangeOf(form.output);
  if (form.op == Operator::kProd) return form.input != DType::kBool;
  const Int128 start = form.op == Operator::kSum ? Signedness(form.output).Exact(prefix) : 0;
  const Int128 steps = form.op == Operator::kSum ? elements : 1;
  return !output.Contains(start + steps * input.lowest) ||
         !output.Contains(start + steps * input.highest);
}

absl::Status NamedTiles(const absl::Status& status) {
  return status.ok() ? status : Invalid("tiles: their ", status.message());
}

}  // namespace

absl::Status ScanForm::Check(bool wants_indices, bool has_state) const {
  if (wants_indices && options.reverse) {
    return Invalid("indices: with a state they do not go with reverse, as they count from the ",
                   "line's start, which comes last");
  }
  if (options.lagged) return Invalid("lagged: it does not go with a state");
  if (has_state && options.include_initial)
    return Invalid("include_initial: it is for the first part, and does not go with a state");
  return CheckStateBytes(StateBytes(1));
}

Int128 ScanForm::StateBytes(int64_t keys) const {
  const AxisShapes shapes = *SplitAt(shape, options.axis);
  const Int128 strands = std::min(shapes.outer * shapes.inner, kMaxStateBytes);
  const Int128 carries = strands * CarryBytes(op, input, output, options);
  if (cuts == Cuts::kKeys) return kMostHeaderBytes + keys * (carries + 16);
  return kMostHeaderBytes +
         (cuts == Cuts::kOffsets ? Max<int64_t>(segments, 1) * (carries + 8) : carries);
}

ScanState::ScanState(const ScanForm& form)
    : form_(form),
      shapes_(*SplitAt(form.shape, form.options.axis)),
      carry_bytes_(
          static_cast<int64_t>(CarryBytes(form.op, form.input, form.output, form.options))),
      keys_(form.key_type) {}

int64_t ScanState::Width() const {
  return form_.cuts == Cuts::kResets ? 1 : shapes_.outer * shapes_.inner;
}

absl::StatusOr<ScanState> ScanState::Open(const ScanForm& form,
                                          std::optional<std::string_view> saved,
                                          std::string_view init) {
  UPSWEEP_RETURN_IF_ERROR(SplitAt(form.shape, form.options.axis).status());
  UPSWEEP_RETURN_IF_ERROR(CheckStateBytes(form.StateBytes(1)));
  ScanState state(form);
  state.init_ = InitField(init, AccumulatorType(form.op, form.input, form.output));
  if (form.cuts == Cuts::kOffsets) state.positions_.resize(form.segments);
  if (form.cuts == Cuts::kResets)
    state.positions_.resize(state.shapes_.outer * state.shapes_.inner);
  if (!saved) {
    state.carries_.resize(state.positions_.size() * state.Width() * state.carry_bytes_);
    return state;
  }
  UPSWEEP_ASSIGN_OR_RETURN(StateReader reader, StateReader::Open(*saved));
  UPSWEEP_RETURN_IF_ERROR(state.Load(reader));
  return state;
}

absl::Status ScanState::Load(StateReader& reader) {
  is_fresh_ = false;
  StateFields wanted = FieldsOf(form_);
  if (init_.empty()) {
    init_ = reader.TakeText("init");
  } else {
    wanted["init"] = init_;
  }
  UPSWEEP_ASSIGN_OR_RETURN(position_, reader.TakeCount("position"));
  UPSWEEP_ASSIGN_OR_RETURN(const int64_t keys, reader.TakeCount("keys"));
  UPSWEEP_RETURN_IF_ERROR(reader.Match(wanted));
  if (form_.cuts == Cuts::kKeys) UPSWEEP_RETURN_IF_ERROR(keys_.Read(keys, reader));
  UPSWEEP_RETURN_IF_ERROR(reader.Read(std::ssize(positions_) + keys_.size(), positions_));
  if (!std::ranges::all_of(positions_, [&](int64_t at) { return at >= 0 && at <= position_; }))
    return UnsoundState("position");
  const Int128 lines = Int128{Width()} * (form_.cuts == Cuts::kNone ? 1 : std::ssize(positions_));
  UPSWEEP_ASSIGN_OR_RETURN(const std::string_view carries,
                           reader.Read(lines * (carry_bytes_ - kFlagBytes)));
  UPSWEEP_RETURN_IF_ERROR(reader.CheckAtEnd());
  return Unpack(carries);
}

absl::Status ScanState::Unpack(std::string_view saved) {
  const int64_t lines = std::ssize(saved) / (carry_bytes_ - kFlagBytes);
  carries_.assign(lines * carry_bytes_, 0);
  const auto unpack = [&]<class Op>(const Op& /*op*/) {
    constexpr int64_t kSaved = sizeof(Carry<Op>) - kFlagBytes;
    auto* carries = reinterpret_cast<Carry<Op>*>(carries_.data());
    for (int64_t line = 0; line < lines; ++line) {
      if (!positions_.empty() && positions_[line / Width()] == 0) continue;
      std::memcpy(static_cast<void*>(carries + line), saved.data() + line * kSaved, kSaved);
      if (!IsSound(carries[line], position_)) return UnsoundState("carry");
    }
    return absl::OkStatus();
  };
  return std::visit(unpack, AccumulatorOf(form_));
}

absl::StatusOr<std::string> ScanState::Save() const {
  const int64_t each = carry_bytes_ - kFlagBytes;
  std::string saved;
  saved.reserve(carries_.size());
  for (int64_t at = 0; at < std::ssize(carries_); at += carry_bytes_) {
    if (carries_[at + each] != 0 && !form_.options.wrap) {
      return absl::OutOfRangeError(absl::StrCat(
          "the ", TraitsOf(form_.op).name, " does not fit ", Name(form_.output),
          " at the end of a line, which a state holds; ask for a wider dtype, or for wrap"));
    }
    saved.append(&carries_[at], each);
  }
  StateFields fields = FieldsOf(form_);
  fields["position"] = absl::StrCat(position_);
  if (!init_.empty()) fields["init"] = init_;
  if (form_.cuts == Cuts::kKeys) fields["keys"] = absl::StrCat(keys_.size());
  return SealState(fields, {keys_.bytes(), BytesOf(positions_), saved});
}

absl::Status ScanState::PassTiles(std::string_view tiles) {
  const DefaultRounding rounding;
  if (is_fresh_ || position_ % kTileSize != 0 || form_.cuts != Cuts::kNone)
    return Invalid("tiles: they need a state of whole lines, at a multiple of ", kTileSize);
  if (shapes_.size() == 0) return Invalid("tiles: they need an input with elements");
  absl::StatusOr<StateReader> reader = StateReader::Open(tiles);
  UPSWEEP_RETURN_IF_ERROR(NamedTiles(reader.status()));
  const int64_t count = reader->bytes_left() / (Width() * (carry_bytes_ - kFlagBytes));
  ScanForm form = form_;
  form.shape = shapes_.With({count, kTileSize});
  form.options.axis = static_cast<int>(shapes_.before.size()) + 1;
  // These two change no carry.
  form.options.exclusive = form.options.wrap = false;
  reader->TakeText("exclusive");
  reader->TakeText("wrap");
  ScanState folded(form);
  UPSWEEP_RETURN_IF_ERROR(NamedTiles(folded.Load(*reader)));
  if (folded.position_ != kTileSize || !folded.init_.empty())
    return Invalid("tiles: each must have had ", kTileSize, " elements, and no init");

  const int64_t start = position_;
  UPSWEEP_RETURN_IF_ERROR(AdvancePosition(position_, count * kTileSize));
  const auto pass = [&]<class Op>(const Op& op) {
    auto* carries = reinterpret_cast<Carry<Op>*>(carries_.data());
    const auto* aggregates = reinterpret_cast<const Carry<Op>*>(folded.carries_.data());
    for (int64_t line = 0; line < Width(); ++line) {
      const int64_t column = line % shapes_.inner;
      typename Op::State prefix = carries[line].tiles;
      if constexpr (Checks<Op>) {
        if (!form_.options.wrap && CouldOverflow(form_, op.Finish(prefix), count * kTileSize))
          return Invalid(
              "tiles: an overflow inside them would go unseen; scan them in turn, or ask for wrap");
      }
      for (int64_t step = 0; step < count; ++step) {
        const int64_t tile = form_.options.reverse ? count - 1 - step : step;
        auto aggregate = aggregates[(line - column) * count + tile * shapes_.inner + column].tiles;
        if constexpr (Indexes<Op>) {
          if (aggregate.index >= 0) aggregate.index += start + step * kTileSize;
        }
        prefix = op.Combine(prefix, aggregate);
        if (!IsSound(prefix, position_)) return NamedTiles(UnsoundState("carry"));
      }
      carries[line] = Carry<Op>::After(op, prefix);
    }
    return absl::OkStatus();
  };
  return std::visit(pass, AccumulatorOf(form_));
}

absl::Status ScanState::Advance(int64_t length, const void* carries, const Link& link) {
  UPSWEEP_RETURN_IF_ERROR(AdvancePosition(position_, length));
  const int64_t lines = Width() * (form_.cuts == Cuts::kNone ? 1 : std::ssize(positions_));
  UPSWEEP_ASSIGN_OR_RETURN(carries_, link.Fetched<char>(carries, lines * carry_bytes_));
  is_fresh_ = false;
  return absl::OkStatus();
}

absl::Status ScanState::Scan(ScanOperands operands, const Link& link) {
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer before, link.Sent(carries()));
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer after,
                           Buffer::Allocate(Width() * carry_bytes_, link.environment));
  if (!is_fresh_) operands.init.reset();
  if (Width() > 0) operands.piece = {position_, position_, before.data(), after.data()};
  UPSWEEP_RETURN_IF_ERROR(kernels::Scan(form_.op, form_.options, operands, link.environment));
  return Advance(shapes_.length, after.data(), link);
}

}  // namespace upsweep::kernels
