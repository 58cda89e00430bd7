"""What the Python client's tests share."""

import re
import time
import urllib.request

import numpy as np

SMALL_LIMITS = ("--max-request-bytes=256KiB", "--window-bytes=256KiB", "--max-shared-bytes=16MiB")


def whole_numbers(shape, dtype="f4", seed=0):
    """Their sums are exact in any order, so NumPy's must be equal."""
    return np.random.default_rng(seed).integers(0, 8, shape).astype(dtype)


def metric(server, name, **labels):
    """The sum of the series that have these labels."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.metrics}/metrics") as reply:
        series = re.findall(rf"^{name}({{.*}})? (\S+)$", reply.read().decode(), re.MULTILINE)
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(value) for have, value in series if all(each in have for each in wanted))


def calls(server, method, code="OK"):
    return metric(server, "upsweep_requests_total", method=method, code=code)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
