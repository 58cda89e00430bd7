#include "tests/fuzz/script.h"

#include <google/protobuf/text_format.h>

#include <array>
#include <limits>
#include <random>
#include <string>

#include "absl/strings/str_split.h"
#include "tests/fuzz/fuzzer.h"

namespace upsweep::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::TextFormat;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void Mutate(Script& script) {
    if (script.empty()) script.emplace_back().mutable_open();
    const size_t line = Below(2) == 0 ? 0 : Below(script.size());
    if (Below(20) == 0) {
      script.push_back(line == 0 ? v1::TransferRequest() : script[line]);
    } else if (line > 0 && Below(10) == 0) {
      script.erase(script.begin() + line);
    } else {
      const std::vector<Message*> messages =
          line == 0 ? MessagesIn(*script[0].mutable_open()) : MessagesIn(script[line]);
      MutateField(*messages[Below(messages.size())]);
    }
  }

  size_t Below(size_t bound) { return random_() % bound; }

 private:
  template <class T, size_t kSize>
  T Pick(const std::array<T, kSize>& values) {
    return values[Below(kSize)];
  }

  // Mostly small; otherwise next to a power of two, where sizes overflow and tiles end.
  int64_t Integer() {
    if (Below(3) != 0) return static_cast<int64_t>(Below(10)) - 2;
    const uint64_t value = (uint64_t{1} << Below(Below(2) == 0 ? 17 : 64)) + Below(3) - 1;
    return static_cast<int64_t>(Below(8) == 0 ? -value : value);
  }

  double Real() {
    using Limits = std::numeric_limits<double>;
    if (Below(2) == 0) return static_cast<double>(Integer());
    return Pick(std::array{1.0, -1.0}) *
           Pick(std::array{0.0, 0.1, 1e-300, 3.5e38, Limits::max(), Limits::denorm_min(),
                           Limits::infinity(), Limits::quiet_NaN()});
  }

  std::string Bytes(size_t size) {
    std::string bytes(size, '\0');
    const size_t bound = Pick(std::array<size_t, 2>{2, 256});
    for (char& byte : bytes) byte = static_cast<char>(Below(bound));
    return bytes;
  }

  void MutateField(Message& message) {
    const auto& type = *message.GetDescriptor();
    const FieldDescriptor* field = type.field(static_cast<int>(Below(type.field_count())));
    const Reflection& access = *message.GetReflection();
    const int size = field->is_repeated() ? access.FieldSize(message, field) : 0;
    if (Below(6) == 0) {
      access.ClearField(&message, field);
    } else {
      Give(message, field);
      if (size > 0 && Below(3) != 0) {
        access.SwapElements(&message, field, size, static_cast<int>(Below(size)));
        if (Below(3) != 0) access.RemoveLast(&message, field);
      }
    }
    if (auto* tensor = dynamic_cast<v1::Tensor*>(&message); tensor && Below(4) != 0) Fit(*tensor);
  }

  // Sets a field, or adds to a repeated one.
  void Give(Message& message, const FieldDescriptor* field) {
    const Reflection& access = *message.GetReflection();
    const auto give = [&](auto set, auto add, auto value) {
      (access.*(field->is_repeated() ? add : set))(&message, field, value);
    };
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return give(&Reflection::SetInt32, &Reflection::AddInt32, Integer());
      case FieldDescriptor::CPPTYPE_UINT32:
        return give(&Reflection::SetUInt32, &Reflection::AddUInt32, Integer());
      case FieldDescriptor::CPPTYPE_INT64:
        return give(&Reflection::SetInt64, &Reflection::AddInt64, Integer());
      case FieldDescriptor::CPPTYPE_UINT64:
        return give(&Reflection::SetUInt64, &Reflection::AddUInt64, Integer());
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return give(&Reflection::SetDouble, &Reflection::AddDouble, Real());
      case FieldDescriptor::CPPTYPE_BOOL:
        return give(&Reflection::SetBool, &Reflection::AddBool, true);
      case FieldDescriptor::CPPTYPE_ENUM:
        // An unknown value on each side, too.
        return give(&Reflection::SetEnumValue, &Reflection::AddEnumValue,
                    static_cast<int>(Below(field->enum_type()->value_count() + 2)) - 1);
      case FieldDescriptor::CPPTYPE_STRING:
        return access.SetString(&message, field,
                                field->name() == "data" ? Bytes(Below(65)) : std::string("a"));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return MutateField(field->is_repeated() ? *access.AddMessage(&message, field)
                                                : *access.MutableMessage(&message, field));
      default:
        Require(false, "the mutator knows every type of field");
    }
  }

  // Gives inline data the size that its shape and type call for, if that is small.
  void Fit(v1::Tensor& tensor) {
    constexpr std::array kSizes = {1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    static_assert(kSizes.size() == v1::Dtype_ARRAYSIZE);
    if (!tensor.has_data() || !v1::Dtype_IsValid(tensor.dtype())) return;
    double bytes = kSizes[tensor.dtype()];
    for (const int64_t extent : tensor.shape()) bytes *= static_cast<double>(extent);
    if (bytes >= 0 && bytes <= 512) tensor.set_data(Bytes(static_cast<size_t>(bytes)));
  }

  std::minstd_rand random_;
};

// Returns the size, or 0 if it does not fit.
size_t Write(const Script& script, uint8_t* to, size_t room) {
  TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  for (const v1::TransferRequest& message : script) {
    std::string line;
    if (printer.PrintToString(message, &line)) text += line + '\n';
  }
  return text.size() <= room ? text.copy(reinterpret_cast<char*>(to), room) : 0;
}

}  // namespace

Script ParseScript(std::string_view text) {
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n', absl::SkipEmpty());
  Script script(lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!TextFormat::ParseFromString(lines[i], &script[i])) return {};
  }
  return script;
}

std::vector<Message*> MessagesIn(Message& root) {
  std::vector<Message*> messages = {&root};
  for (size_t next = 0; next < messages.size(); ++next) {
    Message* message = messages[next];
    const Reflection& access = *message->GetReflection();
    std::vector<const FieldDescriptor*> fields;
    access.ListFields(*message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
      if (!field->is_repeated()) messages.push_back(access.MutableMessage(message, field));
      for (int i = 0; field->is_repeated() && i < access.FieldSize(*message, field); ++i) {
        messages.push_back(access.MutableRepeatedMessage(message, field, i));
      }
    }
  }
  return messages;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Script script = ParseScript(AsText(data, size));
  Mutator mutator(seed);
  do mutator.Mutate(script);
  while (mutator.Below(3) == 0);
  const size_t written = Write(script, data, room);
  return written > 0 ? written : size;
}

// Chains the two jobs, or merges the second's first step into the first's.
extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* to,
                                            size_t room, unsigned seed) {
  Script script = ParseScript(AsText(first, first_size));
  const Script other = ParseScript(AsText(second, second_size));
  if (script.empty() || other.empty()) return 0;
  v1::RunRequest& job = *script[0].mutable_open();
  if (seed % 2 == 0 && job.steps_size() > 0 && other[0].open().steps_size() > 0) {
    job.mutable_steps(0)->MergeFrom(other[0].open().steps(0));
  } else {
    job.MergeFrom(other[0].open());
  }
  return Write(script, to, room);
}

}  // namespace upsweep::fuzz
