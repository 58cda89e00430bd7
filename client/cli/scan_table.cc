#include "client/cli/scan_table.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

class TableScanner {
 public:
  TableScanner(const ScanCommand& command, const ScanOptions& options,
               const std::optional<Tensor>& offsets, const std::optional<Tensor>& coefficients,
               const Backend& backend)
      : command_(command),
        options_(options),
        offsets_(offsets),
        coefficients_(coefficients),
        backend_(backend) {}

  // A table's axes are those of the array that Stack makes of it.
  absl::StatusOr<ScannedTable> Scan(const Table& table) const {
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
  absl::StatusOr<ScanResult> Request(const Tensor& input, int axis,
                                     const std::optional<Tensor>& coefficients) const {
    ScanOptions options = options_;
    options.axis = axis;
    if (coefficients) options.coefficient = Operand(*coefficients);
    return backend_.client.Scan(command_.op, input, options, backend_.call);
  }

  // The labels of an axis, with `initial` wherever --include-initial adds an output. The server
  // has accepted the offsets by now, but they are clamped since they index memory here.
  TextCells AlignLabels(const TextCells& labels, const std::string& initial) const {
    if (!options_.include_initial) return labels;
    const int64_t length = std::ssize(labels);
    const Tensor offsets = offsets_.value_or(Tensor::FromVector(std::vector<int64_t>{0, length}));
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
    const std::optional<Tensor>& all = coefficients_;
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
  absl::StatusOr<ScannedTable> ScanDown(const Table& table) const {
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
    return ScannedTable{std::move(output), std::move(indices), std::move(totals)};
  }

  static absl::Status NameColumn(const Column& column, const absl::Status& status) {
    if (!absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status)) return status;
    return Within(
        absl::StrCat("column ", Quoted(column.name), " (", Name(column.numbers()->dtype()), ")"),
        status);
  }

  absl::StatusOr<ScannedTable> ScanAcross(const Table& table) const {
    ASSIGN_OR_RETURN(const Tensor matrix, Stack(table));
    ASSIGN_OR_RETURN(const ScanResult result, Request(matrix, 1, coefficients_));
    TextCells names;
    for (const Column* column : table.NumericColumns()) names.push_back(column->name);
    names = AlignLabels(names, "initial");

    ScannedTable results{.across = true};
    if (options_.totals != Totals::kOnly) {
      ASSIGN_OR_RETURN(results.output, BesideText(table, names, result.output));
    }
    if (options_.indices) {
      ASSIGN_OR_RETURN(results.indices, BesideText(table, names, result.indices));
    }
    if (options_.totals != Totals::kNone) {
      TextCells total_names;
      if (!offsets_) total_names = {"total"};
      for (int64_t i = 1; offsets_ && i < offsets_->size(); ++i) {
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
  const ScanOptions& options_;
  const std::optional<Tensor>& offsets_;
  const std::optional<Tensor>& coefficients_;
  const Backend& backend_;
};

}  // namespace

absl::StatusOr<ScannedTable> ScanTable(const Table& table, const ScanCommand& command,
                                       const ScanOptions& options,
                                       const std::optional<Tensor>& offsets,
                                       const std::optional<Tensor>& coefficients,
                                       const Backend& backend) {
  return TableScanner(command, options, offsets, coefficients, backend).Scan(table);
}

}  // namespace upsweep::cli
