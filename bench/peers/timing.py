"""The one way in which every contestant is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Call = Callable[[], Any]
Wanted = Callable[[str, str], bool]

GIB = 1 << 30


@dataclass
class Row:
    table: str
    name: str
    seconds: float
    # What a device copy would take to move the bytes that the work must read and write.
    copy_seconds: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    # Peers too slow for the whole input. Their time is 16 times that for a sixteenth of it.
    scaled: list[str] = field(default_factory=list)


def seconds(call: Call, wait: Callable[[Any], Any]) -> float:
    """Wall time for each call of a burst that ends with one wait; the median of five bursts."""

    def burst(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / calls

    burst(1)
    calls = max(1, min(10, int(0.02 / burst(1))))
    return statistics.median(burst(calls) for _ in range(5))


def on_cpu(call: Call) -> float:
    return seconds(call, lambda _: None)
