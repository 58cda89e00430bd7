// Named columns: what a CSV file holds.

#ifndef UPSWEEP_CLIENT_CLI_FILES_TABLE_H_
#define UPSWEEP_CLIENT_CLI_FILES_TABLE_H_

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/files/number.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

using TextCells = std::vector<std::string>;

struct Column {
  // Without a header, the column's position from 1.
  std::string name;
  // One for each row of the table. A tensor has one axis.
  std::variant<Tensor, TextCells> cells;

  // Null for a column of text.
  const Tensor* numbers() const { return std::get_if<Tensor>(&cells); }
};

struct Table {
  bool has_header = false;
  int64_t rows = 0;
  std::vector<Column> columns;

  std::vector<const Column*> NumericColumns() const;
};

// One axis of f64 if any of the numbers is a float, else of i64 or u64. Fails if there is no
// float and neither integer type holds them all.
absl::StatusOr<Tensor> Pack(std::span<const Number> numbers);

// The numeric columns side by side, of shape (rows, columns); of shape (rows) if there is just
// one. Fails rather than round an integer, as columns of different types have to share one.
absl::StatusOr<Tensor> Stack(const Table& table);

// The inverse of Stack: a copy of each column of a tensor of rank 2.
absl::StatusOr<std::vector<Tensor>> Unstack(const Tensor& matrix);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_TABLE_H_
