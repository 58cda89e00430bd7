// Arrays that stay where they are until they are read, a block at a time.

#ifndef UPSWEEP_CLIENT_CLI_FILES_ARRAY_H_
#define UPSWEEP_CLIENT_CLI_FILES_ARRAY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

#include "absl/status/statusor.h"
#include "client/cli/display/terminal.h"
#include "client/cli/files/file.h"
#include "upsweep/stream.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

// The second is what a pipe gives. Only at rank 1 may its extent be unknown.
using Array = std::variant<Source, SequentialSource>;

Dtype DtypeOf(const Array& array);
const Shape& ShapeOf(const Array& array);
bool HasUnknownLength(const Shape& shape);

// None while the length is unknown.
std::optional<int64_t> ByteCount(const Array& array);
// For a shape that is valid and known.
int64_t ElementCount(const Shape& shape);

Source SourceOf(Tensor tensor);
Source SourceOf(std::shared_ptr<const File> file, int64_t offset, Dtype dtype, Shape shape);

// The elements from position `first` on, as many as `shape` holds.
Source Slice(const Source& source, int64_t first, Shape shape);

// The nearest values, as f64.
Source AsF64(const Source& source);

// The same array, with each read told to `bar`, which must outlive the reads.
Source Watched(const Source& source, ProgressBar& bar);
SequentialSource Watched(const SequentialSource& source, ProgressBar& bar);

// Copies what comes from a pipe to a temporary file.
absl::StatusOr<Source> Seekable(const Array& array);

absl::StatusOr<Tensor> Load(const Source& source);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_ARRAY_H_
