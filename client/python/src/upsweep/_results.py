"""What scans and histograms return."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from upsweep.v1.execution_pb2 import Execution

T = TypeVar("T")


class Extrema(NamedTuple, Generic[T]):
    """As from torch.cummax."""

    values: T
    indices: T


@dataclass(frozen=True)
class ScanResult(Generic[T]):
    """The results that were asked for."""

    output: T | None = None
    indices: T | None = None
    totals: T | None = None
    # Where the call ran and how long it took; None for lazy values.
    execution: Execution | None = None


@dataclass(frozen=True)
class Histogram(Generic[T]):
    """Unpacks as `hist, edges`, as from numpy.histogram."""

    # The counts; with `weights` their sums, and with `density` the density.
    hist: T
    edges: T
    counts: T
    # How many samples are in no bin.
    below: T
    above: T
    nan: T
    execution: Execution | None = None

    def __iter__(self) -> Iterator[T]:
        return iter((self.hist, self.edges))

    def __getitem__(self, index: int) -> T:
        return (self.hist, self.edges)[index]
