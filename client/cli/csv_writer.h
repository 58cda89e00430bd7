// Writes plain CSV: commas, decimal points and LF, whatever the input had.

#ifndef UPSWEEP_CLIENT_CLI_CSV_WRITER_H_
#define UPSWEEP_CLIENT_CLI_CSV_WRITER_H_

#include <cstdio>

#include "client/cli/table.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

// A failed write leaves the stream's error flag set.
void WriteCsv(const Table& table, std::FILE* out);

// Up to rank 1, a line for each element; above, a line for each run along the last axis.
void WriteCsv(const Tensor& tensor, std::FILE* out);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_CSV_WRITER_H_
