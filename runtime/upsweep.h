// libupsweep: the kernels behind a C interface, for callers that cannot share a C++ compiler with
// them. docs/numerics.md has the rules of each option.
//
// Tensors are DLPack's, on the CPU or on the thread's current CUDA device, and a null one is left
// out. The caller makes the results, which must be row-major. With CUDA, a call only enqueues its
// work, unless it says otherwise.
//
// A **list** is of one axis and row-major. On the CPU it is checked, and copied if the work is on a
// GPU. On a GPU the caller must have checked it.

#ifndef UPSWEEP_RUNTIME_UPSWEEP_H_
#define UPSWEEP_RUNTIME_UPSWEEP_H_

#include <dlpack/dlpack.h>

#ifdef __cplusplus
extern "C" {
#endif

// It changes whenever a structure does.
enum { kUpsweepInterface = 2 };

enum UpsweepStatus {
  kUpsweepOk,
  kUpsweepInvalid,
  kUpsweepOverflow,
  kUpsweepNoMemory,
  kUpsweepFailed
};

// Every member of these structures takes eight bytes.
struct UpsweepContext {
  void* stream;  // a cudaStream_t
  int64_t threads;
  // Gives scratch memory on the tensors' device, aligned as malloc or cudaMalloc would, or null. It
  // may be called from any thread. The memory is free again in stream order once the call returns.
  void* (*allocate)(void* owner, size_t bytes);
  void* owner;
};

enum UpsweepScanFlags {
  kUpsweepReverse = 1,
  kUpsweepExclusive = 2,
  kUpsweepIncludeInitial = 4,
  kUpsweepSkipNan = 8,
  kUpsweepWrap = 16,
  kUpsweepAdjust = 32,
  kUpsweepLagged = 64,  // as in kernels/scan.h; not with a state
};

struct UpsweepScan {
  struct UpsweepContext context;
  int64_t op;  // from 0: sum, prod, min, max, logsumexp, recurrence, ewma
  int64_t axis;
  int64_t flags;
  double parameter;  // alpha, or the coefficient if there is no tensor of them
  const DLTensor* input;
  const DLTensor* coefficients;
  const DLTensor* init;     // one value, or one for each line in row-major order
  const DLTensor* offsets;  // a list of i64
  const DLTensor* resets;   // broadcasts to the input
  const DLTensor* output;
  const DLTensor* indices;
};

enum UpsweepHistogramFlags {
  kUpsweepHalfOpen = 1,
  kUpsweepAbsolute = 2,
  kUpsweepPerRow = 4,
  kUpsweepHasRange = 8,
  kUpsweepUnitBins = 16,
};

struct UpsweepHistogram {
  struct UpsweepContext context;
  int64_t flags;
  int64_t bins;
  double low;
  double high;
  const DLTensor* input;
  const DLTensor* weights;
  const DLTensor* given_edges;  // a list of f64, in place of `bins`
  const DLTensor* counts;       // i64
  const DLTensor* sums;         // f64, with weights
  const DLTensor* edges;        // f64
  const DLTensor* outliers;     // i64: below, above and NaN for each row
  const DLTensor* flaw;         // one i64, which gets -1 unless a range is too narrow for its bins
};

struct UpsweepQuantile {
  struct UpsweepContext context;
  int64_t axis;
  int64_t method;  // from 0: linear, lower, higher, nearest, midpoint, inverted_cdf
  int64_t skip_nan;
  const DLTensor* input;    // row-major
  const DLTensor* q;        // a list of f64
  const DLTensor* weights;  // row-major
  const DLTensor* output;
  const DLTensor* flaw;  // with weights: one i64, which gets -1 unless they are bad
};

// See kernels/term/term.h.
struct UpsweepTerm {
  struct UpsweepContext context;
  int64_t axis;
  int64_t lag;
  double fill;
  const DLTensor* factor;
  const DLTensor* scale;
  const DLTensor* exponent;
  const DLTensor* output;
};

// Both gradients of a recurrence, as in kernels/term/term.h.
struct UpsweepGradients {
  struct UpsweepContext context;
  int64_t axis;
  int64_t reverse;
  const DLTensor* gradient;
  const DLTensor* coefficients;
  const DLTensor* results;
  const DLTensor* for_input;
  const DLTensor* for_coefficients;
};

struct UpsweepBytes {
  const void* data;  // null for none
  int64_t size;
};

// For a call that goes on from a saved state, or returns one. The fields are as in scan.proto and
// histogram.proto. The tensors must be on the CPU, and a scan has no offsets or resets.
struct UpsweepState {
  struct UpsweepBytes from;
  struct UpsweepBytes tiles;
  const DLTensor* totals;  // for a scan, in place of its output
  int64_t keeps;
  // With `keeps`, the call sets it to memory from the context's allocator.
  struct UpsweepBytes kept;
};

int UpsweepInterfaceVersion(void);

// It waits for the stream if an integer result might not fit, unless it wraps.
enum UpsweepStatus UpsweepRunScan(const struct UpsweepScan* scan);
enum UpsweepStatus UpsweepRunHistogram(const struct UpsweepHistogram* histogram);
enum UpsweepStatus UpsweepRunQuantile(const struct UpsweepQuantile* quantile);
enum UpsweepStatus UpsweepRunTerm(const struct UpsweepTerm* term);
enum UpsweepStatus UpsweepRunGradients(const struct UpsweepGradients* gradients);
enum UpsweepStatus UpsweepResumeScan(const struct UpsweepScan* scan, struct UpsweepState* state);
enum UpsweepStatus UpsweepResumeHistogram(const struct UpsweepHistogram* histogram,
                                          struct UpsweepState* state);

// Why this thread's last call failed. It is valid until the next.
const char* UpsweepLastError(void);

#ifdef __cplusplus
}
#endif

#endif  // UPSWEEP_RUNTIME_UPSWEEP_H_
