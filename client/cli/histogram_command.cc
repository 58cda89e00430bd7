// `upsweep histogram`: from files to a request, and from its histograms to a table or an array.

#include <array>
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

// Bounds the list of channels that is built before the server can refuse it.
constexpr int64_t kMaxListedChannels = int64_t{1} << 20;

// The histograms of one command. All have the same number of rows and of bins.
struct Histograms {
  // "column" or "channel"; empty for a lone histogram, which needs no label.
  std::string label_kind;
  TextCells labels;
  std::vector<Histogram> each;
};

absl::StatusOr<Histograms> BinArray(const Tensor& array, HistogramOptions options, bool channels,
                                    const Backend& backend) {
  Histograms result;
  if (channels) {
    const int64_t count = array.shape().empty() ? 0 : array.shape().back();
    if (count == 0 || count > kMaxListedChannels) {
      return BadInput("--channels takes the last axis as channels, but the shape is (",
                      absl::StrJoin(array.shape(), ", "), ")");
    }
    result.label_kind = "channel";
    for (int64_t index = 0; index < count; ++index) {
      options.channels.push_back({.index = index});
      result.labels.push_back(absl::StrCat(index));
    }
  }
  ASSIGN_OR_RETURN(HistogramResult reply, backend.client.Histogram(array, options, backend.call));
  result.each = std::move(reply.histograms);
  return result;
}

// Each column is a request of its own, so that it keeps its type.
absl::StatusOr<Histograms> BinColumns(const Table& table, const HistogramOptions& options,
                                      bool channels, const Backend& backend) {
  const std::vector<const Column*> columns = table.NumericColumns();
  Histograms result{.label_kind = channels || columns.size() > 1 ? "column" : ""};
  for (const Column* column : columns) {
    auto reply = backend.client.Histogram(*column->numbers(), options, backend.call);
    if (absl::IsInvalidArgument(reply.status())) {
      return Within(absl::StrCat("column ", Quoted(column->name)), reply.status());
    }
    if (!reply.ok()) return reply.status();
    result.labels.push_back(column->name);
    result.each.push_back(std::move(reply->histograms.front()));
  }
  return result;
}

absl::StatusOr<Histograms> Bin(const Dataset& input, const HistogramOptions& options, bool channels,
                               const Backend& backend) {
  const Table* table = std::get_if<Table>(&input);
  if (table == nullptr) return BinArray(std::get<Tensor>(input), options, channels, backend);
  if (!options.per_row) return BinColumns(*table, options, channels, backend);
  if (channels) return BadInput("a table takes --per-row or --channels, but not both");
  ASSIGN_OR_RETURN(const Tensor stacked, Stack(*table));
  ASSIGN_OR_RETURN(const Tensor matrix,
                   stacked.Reshape({table->rows, std::ssize(table->NumericColumns())}));
  return BinArray(matrix, options, false, backend);
}

// As in NumPy, weights take the place of the counts.
absl::StatusOr<Dataset> ToArray(const Histograms& histograms, bool weighted) {
  const auto part = weighted ? &Histogram::weight_sums : &Histogram::counts;
  const Tensor& first = histograms.each.front().*part;
  if (histograms.label_kind.empty()) return first;
  std::string bytes;
  for (const Histogram& histogram : histograms.each) {
    const std::span<const std::byte> piece = (histogram.*part).bytes();
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
  Shape shape = first.shape();
  shape.insert(shape.begin(), std::ssize(histograms.each));
  return Tensor::FromBytes(first.dtype(), std::move(shape), std::move(bytes));
}

// A line for each bin.
absl::StatusOr<Dataset> ToTable(const Histograms& histograms, bool per_row, bool weighted) {
  TextCells labels;
  std::vector<int64_t> rows;
  std::vector<double> lows;
  std::vector<double> highs;
  std::vector<int64_t> counts;
  std::vector<double> weights;
  for (size_t i = 0; i < histograms.each.size(); ++i) {
    const Histogram& histogram = histograms.each[i];
    const int64_t bins = histogram.counts.shape().back();
    const bool shared_edges = histogram.edges.shape().size() == 1;
    for (int64_t at = 0; at < histogram.counts.size(); ++at) {
      const int64_t row = at / bins;
      const int64_t edge = shared_edges ? at % bins : at + row;
      if (!histograms.label_kind.empty()) labels.push_back(histograms.labels[i]);
      if (per_row) rows.push_back(row);
      lows.push_back(ElementAt(histogram.edges, edge).real);
      highs.push_back(ElementAt(histogram.edges, edge + 1).real);
      counts.push_back(static_cast<int64_t>(ElementAt(histogram.counts, at).bits));
      if (weighted) weights.push_back(ElementAt(histogram.weight_sums, at).real);
    }
  }
  Table table{.has_header = true, .rows = std::ssize(counts)};
  std::vector<Column>& columns = table.columns;
  if (!histograms.label_kind.empty()) columns.push_back({histograms.label_kind, std::move(labels)});
  if (per_row) columns.push_back({"row", Tensor::FromVector(std::move(rows))});
  columns.push_back({"low", Tensor::FromVector(std::move(lows))});
  columns.push_back({"high", Tensor::FromVector(std::move(highs))});
  columns.push_back({"count", Tensor::FromVector(std::move(counts))});
  if (weighted) columns.push_back({"weight", Tensor::FromVector(std::move(weights))});
  return table;
}

uint64_t Sum(const Tensor& counts) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < counts.size(); ++i) sum += ElementAt(counts, i).bits;
  return sum;
}

void NoteUnbinned(const Histograms& histograms) {
  for (size_t i = 0; i < histograms.each.size(); ++i) {
    const uint64_t below = Sum(histograms.each[i].below);
    const uint64_t above = Sum(histograms.each[i].above);
    const uint64_t nan = Sum(histograms.each[i].nan);
    if (below + above + nan == 0) continue;
    const std::string which =
        histograms.label_kind.empty()
            ? ""
            : absl::StrCat(histograms.label_kind, " ", Quoted(histograms.labels[i]), ": ");
    Note(absl::StrCat(which, "in no bin: ", below, " below, ", above, " above, ", nan, " NaN"));
  }
}

}  // namespace

absl::Status RunHistogram(const HistogramCommand& command, const BackendOptions& backend_options) {
  ASSIGN_OR_RETURN(const Dataset input, ReadInput(command.input, command.read));
  HistogramOptions options = command.options;
  options.device = backend_options.device;
  Tensor edges;
  if (!command.edges.empty()) {
    ASSIGN_OR_RETURN(edges, ReadList(command.edges, command.read));
    options.bins = EdgeBins{edges};
  }
  Tensor weights;
  const bool weighted = !command.weights.empty();
  if (weighted) {
    ASSIGN_OR_RETURN(weights, ReadOperand(command.weights, command.read));
    options.weights = weights;
  }

  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(backend_options));
  ASSIGN_OR_RETURN(const Histograms histograms, Bin(input, options, command.channels, backend));
  NoteUnbinned(histograms);
  ASSIGN_OR_RETURN(Dataset content, HasNpyExtension(command.output)
                                        ? ToArray(histograms, weighted)
                                        : ToTable(histograms, options.per_row, weighted));
  return WriteOutputs(std::array{Output{command.output, std::move(content)}});
}

}  // namespace upsweep::cli
