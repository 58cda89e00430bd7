"""What the Python client's tests share."""

import numpy as np
from operating import metric

SMALL_LIMITS = ("--max-request-bytes=256KiB", "--window-bytes=256KiB", "--max-shared-bytes=16MiB")


def whole_numbers(shape, dtype="f4", seed=0):
    """Their sums are exact in any order, so NumPy's must be equal."""
    return np.random.default_rng(seed).integers(0, 8, shape).astype(dtype)


def calls(server, method, code="OK"):
    return metric(server, "upsweep_requests_total", method=method, code=code)
