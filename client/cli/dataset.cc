#include "client/cli/dataset.h"

#include <cstdint>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/csv_reader.h"
#include "client/cli/input_file.h"
#include "client/cli/messages.h"
#include "client/cli/npy.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

std::string DisplayName(const std::string& path) { return path == "-" ? "standard input" : path; }

absl::StatusOr<Dataset> Parse(const std::string& path, const ReadOptions& options,
                              std::vector<std::string>* notes) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  std::string text;
  RETURN_IF_ERROR(file.Read(kNpyMagic.size(), &text));
  if (text == kNpyMagic) return ReadNpy(file, options.bf16);
  if (HasNpyExtension(path)) {
    return BadInput(absl::StartsWith(kNpyMagic, text) ? "it is truncated: it ends before its header"
                                                      : "it does not start as a .npy file does");
  }
  // Images, archives, workbooks and UTF-16 all have a zero byte near their start.
  RETURN_IF_ERROR(file.Read(10, &text));
  if (text.find('\0') != std::string::npos) {
    return BadInput("it is neither a .npy file nor UTF-8 text; save it as one of them");
  }
  RETURN_IF_ERROR(file.Read(INT64_MAX, &text));
  return ReadCsv(text, options.csv, notes);
}

absl::StatusOr<Dataset> Read(const std::string& path, const ReadOptions& options) {
  std::vector<std::string> notes;
  absl::StatusOr<Dataset> dataset = Parse(path, options, &notes);
  for (const std::string& note : notes) Note(absl::StrCat(DisplayName(path), ": ", note));
  if (!dataset.ok()) return Within(DisplayName(path), dataset.status());
  return dataset;
}

}  // namespace

bool HasNpyExtension(const std::string& path) { return absl::EndsWithIgnoreCase(path, ".npy"); }

absl::StatusOr<Dataset> ReadInput(const std::string& path, const ReadOptions& options) {
  ASSIGN_OR_RETURN(Dataset dataset, Read(path, options));
  const Tensor* array = std::get_if<Tensor>(&dataset);
  if (array != nullptr && !options.csv.columns.empty()) {
    return BadInput(DisplayName(path), ": --column is for CSV files, and this one is .npy");
  }
  if (options.bf16 && (array == nullptr || array->dtype() != Dtype::kBf16)) {
    return BadInput(DisplayName(path), ": --input-dtype bf16 is for .npy files of type <V2, and ",
                    "this one is ", array == nullptr ? "CSV" : Name(array->dtype()));
  }
  return dataset;
}

absl::StatusOr<Tensor> ReadOperand(const std::string& path, const ReadOptions& input_options) {
  const ReadOptions options{.csv = {.decimal_mark = input_options.csv.decimal_mark},
                            .bf16 = input_options.bf16};
  const absl::StatusOr<Dataset> read = Read(path, options);
  if (absl::StrContains(read.status().message(), "--header")) {
    return BadInput(read.status().message(), "; but those flags apply to the main input alone, so ",
                    "start this file with one line of words that name its columns");
  }
  RETURN_IF_ERROR(read.status());
  const Dataset& dataset = *read;
  if (const Tensor* array = std::get_if<Tensor>(&dataset)) return *array;
  absl::StatusOr<Tensor> stacked = Stack(std::get<Table>(dataset));
  if (!stacked.ok()) return Within(DisplayName(path), stacked.status());
  return stacked;
}

absl::StatusOr<Tensor> ReadList(const std::string& path, const ReadOptions& input_options) {
  ASSIGN_OR_RETURN(Tensor list, ReadOperand(path, input_options));
  if (list.shape().size() == 2 && list.shape().front() == 1) return list.Reshape({list.size()});
  return list;
}

}  // namespace upsweep::cli
