#include "upsweep/kernels/cuda/batches.cuh"
#include "upsweep/kernels/elementwise/work.h"

namespace upsweep::kernels {

UPSWEEP_BATCHES_ON_GPU(FloatWork<float>);
UPSWEEP_BATCHES_ON_GPU(FloatWork<double>);
UPSWEEP_BATCHES_ON_GPU(IntegerWork);

}  // namespace upsweep::kernels
