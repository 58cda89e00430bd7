#include "client/cli/files/table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

template <typename T, typename Field>
Tensor Collect(std::span<const Number> numbers, Field Number::* field) {
  std::vector<T> values;
  values.reserve(numbers.size());
  for (const Number& number : numbers) values.push_back(static_cast<T>(number.*field));
  return Tensor::FromVector(std::move(values));
}

// Columns of one type, whichever it is.
absl::StatusOr<Tensor> Interleave(const std::vector<const Column*>& columns, int64_t rows) {
  const Dtype dtype = columns.front()->numbers()->dtype();
  const size_t size = ElementSize(dtype);
  std::string bytes(rows * columns.size() * size, '\0');
  char* next = bytes.data();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Column* column : columns) {
      std::memcpy(next, column->numbers()->bytes().data() + (row * size), size);
      next += size;
    }
  }
  return Tensor::FromBytes(dtype, {rows, std::ssize(columns)}, std::move(bytes));
}

absl::StatusOr<Tensor> InterleaveMixed(const std::vector<const Column*>& columns, int64_t rows) {
  const bool floats = std::ranges::any_of(
      columns, [](const Column* column) { return IsFloat(column->numbers()->dtype()); });
  std::vector<Number> numbers;
  numbers.reserve(rows * columns.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (const Column* column : columns) {
      numbers.push_back(ElementAt(*column->numbers(), row));
      if (!floats || numbers.back().RealIsExact()) continue;
      std::string text;
      AppendNumber(numbers.back(), &text);
      return BadInput("column ", Quoted(column->name), " has the integer ", text,
                      ", which one array with the float columns would round; take the columns "
                      "apart with --column");
    }
  }
  ASSIGN_OR_RETURN(const Tensor flat, Pack(numbers));
  return flat.Reshape({rows, std::ssize(columns)});
}

}  // namespace

std::vector<const Column*> Table::NumericColumns() const {
  std::vector<const Column*> numeric;
  for (const Column& column : columns) {
    if (column.numbers() != nullptr) numeric.push_back(&column);
  }
  return numeric;
}

absl::StatusOr<Tensor> Pack(std::span<const Number> numbers) {
  const auto has = [&](Number::Kind kind) {
    return std::ranges::find(numbers, kind, &Number::kind) != numbers.end();
  };
  if (has(Number::Kind::kFloat)) return Collect<double>(numbers, &Number::real);
  if (!has(Number::Kind::kHuge)) {
    if (!has(Number::Kind::kUnsigned)) return Collect<int64_t>(numbers, &Number::bits);
    if (std::ranges::none_of(numbers, [](const Number& number) { return number.real < 0; })) {
      return Collect<uint64_t>(numbers, &Number::bits);
    }
  }
  return BadInput("the integers fit neither i64 nor u64");
}

absl::StatusOr<Tensor> Stack(const Table& table) {
  const std::vector<const Column*> columns = table.NumericColumns();
  if (columns.empty()) return BadInput("there is no numeric column");
  const Tensor& first = *columns.front()->numbers();
  if (columns.size() == 1) return first;
  const bool alike = std::ranges::all_of(
      columns, [&](const Column* column) { return column->numbers()->dtype() == first.dtype(); });
  return alike ? Interleave(columns, table.rows) : InterleaveMixed(columns, table.rows);
}

absl::StatusOr<std::vector<Tensor>> Unstack(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t width = matrix.shape()[1];
  const size_t size = ElementSize(matrix.dtype());
  std::vector<Tensor> columns;
  for (int64_t column = 0; column < width; ++column) {
    std::string bytes(rows * size, '\0');
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(&bytes[row * size], &matrix.bytes()[((row * width) + column) * size], size);
    }
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromBytes(matrix.dtype(), {rows}, std::move(bytes)));
    columns.push_back(std::move(tensor));
  }
  return columns;
}

}  // namespace upsweep::cli
