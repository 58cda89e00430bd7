// Puts the elements of a Fortran-order array in row-major order, in bounded memory.

#ifndef UPSWEEP_CLIENT_CLI_FILES_ROW_MAJOR_H_
#define UPSWEEP_CLIENT_CLI_FILES_ROW_MAJOR_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "upsweep/stream.h"

namespace upsweep::cli {

// `stored` has the array's shape, but its first axis runs fastest. Unless the two orders agree, the
// result lies in a temporary file. It is built from boxes of up to `box_bytes`.
absl::StatusOr<Source> ToRowMajor(const Source& stored, int64_t box_bytes = int64_t{8} << 20);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_ROW_MAJOR_H_
