#include "client/cli/npy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"
#include "upsweep/client.h"

namespace upsweep::cli {
namespace {

// Far more than the header of any array of numbers needs.
constexpr int64_t kMaxHeaderBytes = int64_t{1} << 20;

struct TypeCode {
  absl::string_view code;
  Dtype dtype;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {"b1", Dtype::kBool},
    {"i1", Dtype::kI8},
    {"i2", Dtype::kI16},
    {"i4", Dtype::kI32},
    {"i8", Dtype::kI64},
    {"u1", Dtype::kU8},
    {"u2", Dtype::kU16},
    {"u4", Dtype::kU32},
    {"u8", Dtype::kU64},
    {"f2", Dtype::kF16},
    {"V2", Dtype::kBf16},
    {"f4", Dtype::kF32},
    {"f8", Dtype::kF64},
});

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
};

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(absl::string_view text) : whole_(text), rest_(text) {}

  absl::StatusOr<Header> Parse() {
    std::optional<absl::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    if (!Take("{")) return Malformed();
    while (!Take("}")) {
      const std::optional<absl::string_view> key = TakeString();
      if (!key || !Take(":")) return Malformed();
      if (*key == "descr") {
        if (Take("[")) return BadInput("it is a structured array; save one of its fields");
        descr = TakeString();
      } else if (*key == "fortran_order") {
        fortran_order = TakeBool();
      } else if (*key == "shape") {
        shape = TakeShape();
      } else {
        return Malformed();
      }
      Take(",");
    }
    if (!descr || !fortran_order || !shape) return Malformed();
    return Header{std::string(*descr), *fortran_order, *std::move(shape)};
  }

 private:
  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<absl::string_view> TakeString() {
    if (!Take("'") && !Take("\"")) return std::nullopt;
    const size_t end = rest_.find_first_of("'\"");
    if (end == absl::string_view::npos) return std::nullopt;
    const absl::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> TakeBool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<Shape> TakeShape() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    while (!Take(")")) {
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &shape.emplace_back())) return std::nullopt;
      rest_.remove_prefix(digits.size());
      // Python 2 marked long integers.
      Take("L");
      Take(",");
    }
    return shape;
  }

  absl::Status Malformed() const { return BadInput("its header is malformed: ", Quoted(whole_)); }

  absl::string_view whole_;
  absl::string_view rest_;
};

absl::Status Truncated(absl::string_view part, int64_t needed, int64_t present) {
  return BadInput("it is truncated: its ", part, " should take ", needed, " bytes, but only ",
                  present, " follow");
}

absl::StatusOr<std::string> ReadExactly(InputFile& file, absl::string_view part, int64_t count) {
  if (const std::optional<int64_t> left = file.RemainingBytes(); left && *left < count) {
    return Truncated(part, count, *left);
  }
  if (count > kMaxMessageBytes) {
    return BadInput("its ", part, " takes ", count, " bytes, and one request holds at most ",
                    kMaxMessageBytes);
  }
  std::string bytes;
  RETURN_IF_ERROR(file.Read(count, &bytes));
  if (std::ssize(bytes) < count) return Truncated(part, count, std::ssize(bytes));
  return bytes;
}

absl::StatusOr<Header> ReadHeader(InputFile& file) {
  ASSIGN_OR_RETURN(const std::string version, ReadExactly(file, "version", 2));
  const int major = static_cast<unsigned char>(version[0]);
  if (major < 1 || major > 3) {
    return BadInput("it is in version ", major, " of the .npy format; versions 1 to 3 are read");
  }
  ASSIGN_OR_RETURN(const std::string field, ReadExactly(file, "header length", major == 1 ? 2 : 4));
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  if (length > kMaxHeaderBytes) return BadInput("its header claims ", length, " bytes");
  ASSIGN_OR_RETURN(const std::string text, ReadExactly(file, "header", length));
  return HeaderParser(text).Parse();
}

absl::StatusOr<Dtype> DtypeOfDescr(absl::string_view descr, bool opaque_is_bf16) {
  const absl::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (absl::StartsWith(code, "O")) {
    return BadInput(
        "it is an object array, which holds pickled Python objects; convert it with "
        "astype() to a numeric type and save it again");
  }
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found == kTypeCodes.end()) {
    return BadInput("its type ", Quoted(descr),
                    " is not bool, an integer or a real float of up to 64 bits");
  }
  if (found->dtype == Dtype::kBf16 && !opaque_is_bf16) {
    return BadInput("its type ", Quoted(descr),
                    " is two opaque bytes; if they are bf16, pass --input-dtype bf16");
  }
  return found->dtype;
}

void SwapBytes(std::string& bytes, size_t size) {
  for (size_t at = 0; at < bytes.size(); at += size) {
    std::reverse(bytes.data() + at, bytes.data() + at + size);
  }
}

std::string ToRowMajor(const std::string& bytes, const Shape& shape, size_t size) {
  std::vector<size_t> strides;
  size_t stride = size;
  for (const int64_t extent : shape) {
    strides.push_back(stride);
    stride *= extent;
  }
  std::string result(bytes.size(), '\0');
  Shape position(shape.size(), 0);
  size_t from = 0;
  for (size_t to = 0; to < result.size(); to += size) {
    std::memcpy(&result[to], &bytes[from], size);
    // Counts `position` up like an odometer, the last axis fastest.
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

void WriteArray(Dtype dtype, const Shape& shape, std::span<const std::byte> bytes, std::FILE* out) {
  std::string header =
      absl::StrCat("{'descr': '", ElementSize(dtype) == 1 ? "|" : "<",
                   std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype)->code,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
                   shape.size() == 1 ? ",), }" : "), }");
  // The format aligns the data to 64 bytes. Version and header length take 4.
  header.append(63 - ((kNpyMagic.size() + 4 + header.size()) % 64), ' ');
  header += '\n';
  std::string start(kNpyMagic);
  start += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  start += header;
  std::fwrite(start.data(), 1, start.size(), out);
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), out);
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(InputFile& file, bool opaque_is_bf16) {
  ASSIGN_OR_RETURN(Header header, ReadHeader(file));
  ASSIGN_OR_RETURN(const Dtype dtype, DtypeOfDescr(header.descr, opaque_is_bf16));
  ASSIGN_OR_RETURN(const int64_t size, ByteSize(dtype, header.shape));
  ASSIGN_OR_RETURN(std::string bytes, ReadExactly(file, "data", size));
  if (absl::StartsWith(header.descr, ">")) SwapBytes(bytes, ElementSize(dtype));
  if (header.fortran_order) bytes = ToRowMajor(bytes, header.shape, ElementSize(dtype));
  return Tensor::FromBytes(dtype, std::move(header.shape), std::move(bytes));
}

void WriteNpy(const Tensor& tensor, std::FILE* out) {
  const auto narrow = tensor.values<BFloat16>();
  if (!narrow.ok()) {
    WriteArray(tensor.dtype(), tensor.shape(), tensor.bytes(), out);
    return;
  }
  std::vector<float> wide;
  wide.reserve(narrow->size());
  for (const BFloat16 value : *narrow) wide.push_back(ToFloat(value));
  WriteArray(Dtype::kF32, tensor.shape(), std::as_bytes(std::span(wide)), out);
}

}  // namespace upsweep::cli
