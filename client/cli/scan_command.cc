// `upsweep scan`: from files to requests, and from results back to the input's form.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/messages.h"
#include "client/cli/output_files.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

// The operands that come from files of their own.
struct Operands {
  std::optional<Tensor> offsets;
  std::optional<Tensor> coefficients;
};

// Those that were not asked for hold nothing of use.
struct Results {
  Dataset output;
  Dataset indices;
  Dataset totals;
};

absl::StatusOr<Operands> ReadOperands(const ScanCommand& command) {
  Operands operands;
  if (!command.offsets.empty()) {
    ASSIGN_OR_RETURN(operands.offsets, ReadList(command.offsets, command.read));
  }
  if (!command.coefficients.empty()) {
    ASSIGN_OR_RETURN(const Tensor read, ReadOperand(command.coefficients, command.read));
    // A CSV column of 0 and 1 reads as integers, and the server takes floats.
    ASSIGN_OR_RETURN(operands.coefficients, IsFloat(read.dtype()) ? read : ToF64(read));
  }
  return operands;
}

class Scanner {
 public:
  Scanner(const ScanCommand& command, Operands operands, Device device, const Backend& backend)
      : command_(command),
        operands_(std::move(operands)),
        backend_(backend),
        options_(command.options) {
    options_.device = device;
    options_.indices = !command.indices.empty();
    if (!command.totals.empty()) options_.totals = HasOutput() ? Totals::kAlso : Totals::kOnly;
    if (operands_.offsets) options_.offsets = *operands_.offsets;
  }

  absl::StatusOr<Results> Scan(const Tensor& array) const {
    ASSIGN_OR_RETURN(const ScanResult result,
                     Request(array, command_.axis.value_or(-1), operands_.coefficients));
    return Results{result.output, result.indices, result.totals};
  }

  // A table's axes are those of the array that Stack makes of it.
  absl::StatusOr<Results> Scan(const Table& table) const {
    const int rank = table.NumericColumns().size() == 1 ? 1 : 2;
    const int axis = command_.axis.value_or(0);
    if (axis < -rank || axis >= rank) {
      return BadInput("--axis ", axis, ": a table has axis 0, down its columns, and with several ",
                      "numeric columns axis 1, along its rows");
    }
    if (!command_.axis && table.rows == 1 && rank == 2 && !table.has_header) {
      Note("a CSV file is scanned down its columns; --axis 1 scans along its single row");
    }
    return axis == 0 || axis == -rank ? ScanDown(table) : ScanAcross(table);
  }

 private:
  bool HasOutput() const { return !command_.output.empty() || !command_.indices.empty(); }

  absl::StatusOr<ScanResult> Request(const Tensor& input, int axis,
                                     const std::optional<Tensor>& coefficients) const {
    ScanOptions options = options_;
    options.axis = axis;
    if (coefficients) options.coefficient = TensorView(*coefficients);
    return backend_.client.Scan(command_.op, input, options, backend_.call);
  }

  // The labels of an axis, with `initial` wherever --include-initial adds an output. The server
  // has accepted the offsets by now, but they are clamped since they index memory here.
  TextCells AlignLabels(const TextCells& labels, const std::string& initial) const {
    if (!options_.include_initial) return labels;
    const int64_t length = std::ssize(labels);
    const Tensor offsets =
        operands_.offsets.value_or(Tensor::FromVector(std::vector<int64_t>{0, length}));
    TextCells aligned;
    int64_t next = 0;
    for (int64_t segment = 1; segment < offsets.size(); ++segment) {
      const auto offset = static_cast<int64_t>(ElementAt(offsets, segment).bits);
      const int64_t end = segment + 1 == offsets.size() ? length : std::min(offset, length);
      if (!options_.reverse) aligned.push_back(initial);
      while (next < end) aligned.push_back(labels[next++]);
      if (options_.reverse) aligned.push_back(initial);
    }
    return aligned;
  }

  // The coefficients of each numeric column. A file of one column serves them all.
  absl::StatusOr<std::vector<std::optional<Tensor>>> CoefficientsByColumn(int64_t count) const {
    const std::optional<Tensor>& all = operands_.coefficients;
    if (!all || all->shape().size() < 2) return std::vector(count, all);
    const Shape& shape = all->shape();
    if (shape.size() > 2 || (shape[1] != 1 && shape[1] != count)) {
      return BadInput(command_.coefficients, ": its shape is (", absl::StrJoin(shape, ", "),
                      "), but it needs one column, or one for each of the ", count, " scanned");
    }
    ASSIGN_OR_RETURN(const std::vector<Tensor> columns, Unstack(*all));
    std::vector<std::optional<Tensor>> each(columns.begin(), columns.end());
    each.resize(count, columns.front());
    return each;
  }

  // Each column is a request of its own, so that it keeps its type and an error can name it.
  absl::StatusOr<Results> ScanDown(const Table& table) const {
    ASSIGN_OR_RETURN(const auto coefficients,
                     CoefficientsByColumn(std::ssize(table.NumericColumns())));
    auto next_coefficients = coefficients.begin();
    Table output{.has_header = table.has_header};
    Table indices = output;
    Table totals = output;
    for (const Column& column : table.columns) {
      if (column.numbers() == nullptr) {
        output.columns.push_back({column.name, AlignLabels(std::get<TextCells>(column.cells), "")});
        if (options_.indices) indices.columns.push_back(output.columns.back());
        continue;
      }
      const absl::StatusOr<ScanResult> result = Request(*column.numbers(), 0, *next_coefficients++);
      if (!result.ok()) return NameColumn(column, result.status());
      output.rows = indices.rows = result->output.size();
      output.columns.push_back({column.name, result->output});
      indices.columns.push_back({column.name, result->indices});
      totals.rows = result->totals.size();
      ASSIGN_OR_RETURN(Tensor column_totals, result->totals.Reshape({totals.rows}));
      totals.columns.push_back({column.name, std::move(column_totals)});
    }
    return Results{std::move(output), std::move(indices), std::move(totals)};
  }

  static absl::Status NameColumn(const Column& column, const absl::Status& status) {
    if (!absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status)) return status;
    return Within(
        absl::StrCat("column ", Quoted(column.name), " (", Name(column.numbers()->dtype()), ")"),
        status);
  }

  absl::StatusOr<Results> ScanAcross(const Table& table) const {
    ASSIGN_OR_RETURN(const Tensor matrix, Stack(table));
    ASSIGN_OR_RETURN(const ScanResult result, Request(matrix, 1, operands_.coefficients));
    TextCells names;
    for (const Column* column : table.NumericColumns()) names.push_back(column->name);
    names = AlignLabels(names, "initial");

    Results results;
    if (HasOutput()) {
      ASSIGN_OR_RETURN(results.output, BesideText(table, names, result.output));
    }
    if (options_.indices) {
      ASSIGN_OR_RETURN(results.indices, BesideText(table, names, result.indices));
    }
    if (options_.totals != Totals::kNone) {
      TextCells total_names;
      if (!operands_.offsets) total_names = {"total"};
      for (int64_t i = 1; operands_.offsets && i < operands_.offsets->size(); ++i) {
        total_names.push_back(absl::StrCat("total_", i));
      }
      ASSIGN_OR_RETURN(results.totals, BesideText(table, total_names, result.totals));
    }
    return results;
  }

  // The text columns of `table`, and then `numbers` as columns with these names.
  static absl::StatusOr<Table> BesideText(const Table& table, const TextCells& names,
                                          const Tensor& numbers) {
    Table result{.has_header = table.has_header, .rows = table.rows};
    for (const Column& column : table.columns) {
      if (column.numbers() == nullptr) result.columns.push_back(column);
    }
    ASSIGN_OR_RETURN(const Tensor matrix, numbers.Reshape({table.rows, std::ssize(names)}));
    ASSIGN_OR_RETURN(const std::vector<Tensor> columns, Unstack(matrix));
    for (size_t i = 0; i < names.size(); ++i) result.columns.push_back({names[i], columns[i]});
    return result;
  }

  const ScanCommand& command_;
  const Operands operands_;
  const Backend& backend_;
  ScanOptions options_;
};

}  // namespace

absl::Status RunScan(const ScanCommand& command, const BackendOptions& backend_options) {
  ASSIGN_OR_RETURN(const Dataset input, ReadInput(command.input, command.read));
  ASSIGN_OR_RETURN(Operands operands, ReadOperands(command));
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(backend_options));
  const Scanner scanner(command, std::move(operands), backend_options.device, backend);
  ASSIGN_OR_RETURN(Results results,
                   std::visit([&](const auto& content) { return scanner.Scan(content); }, input));

  std::vector<Output> outputs;
  if (!command.output.empty()) outputs.push_back({command.output, std::move(results.output)});
  if (!command.indices.empty()) outputs.push_back({command.indices, std::move(results.indices)});
  if (!command.totals.empty()) outputs.push_back({command.totals, std::move(results.totals)});
  return WriteOutputs(outputs);
}

}  // namespace upsweep::cli
