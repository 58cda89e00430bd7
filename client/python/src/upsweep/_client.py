"""The methods that users call."""

import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, Unpack, cast

import numpy as np

from upsweep._arrays import Kind, host_array
from upsweep._dtypes import Dtype, is_torch, parse_dtype
from upsweep._errors import InvalidArgumentError
from upsweep._graph import Lazy, Operand, Result, copy_of, operand_of
from upsweep._histograms import Binning, Range, bincount_length, histogram_results
from upsweep._job import Job, dtype_of_out
from upsweep._options import CallOptions, HistogramOptions, ScanOptions, Settings, check_choice
from upsweep._resident import NewResident, Resident
from upsweep._results import Extrema, Histogram, ScanResult
from upsweep._scans import Operator, scan_results
from upsweep._service import Service
from upsweep.v1.execution_pb2 import Execution
from upsweep.v1.upsweep_pb2 import InfoResponse

T = TypeVar("T")


class Client:
    """Made by `upsweep.connect` or `upsweep.local`. It is thread-safe.

    Operations take arrays, lists, tensors, resident tensors and lazy values, and return the kind
    that they were given.
    """

    def __init__(
        self, service: Service, settings: Settings, on_close: Callable[[], object] = lambda: None
    ) -> None:
        self._service, self._settings, self._on_close = service, settings, on_close
        weakref.finalize(self, service.keeper.stop)

    def close(self) -> None:
        """Releases its resident tensors, ends its calls, and stops a server that it started."""
        self._service.close()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def info(self, **options: Unpack[CallOptions]) -> InfoResponse:
        """Describes one replica: its version, devices and limits."""
        return self._service.info(self._settings.but(options))

    def cumsum(self, x: T, axis: int | None = None, **options: Unpack[ScanOptions]) -> T:
        """Running sums, as numpy.cumulative_sum and torch.cumsum. `scan` lists the options."""
        return cast(T, self.scan("sum", x, axis, **options).output)

    def cumprod(self, x: T, axis: int | None = None, **options: Unpack[ScanOptions]) -> T:
        """Running products, as numpy.cumulative_prod and torch.cumprod."""
        return cast(T, self.scan("prod", x, axis, **options).output)

    def cummin(self, x: T, axis: int | None = None, **options: Unpack[ScanOptions]) -> Extrema[T]:
        """Running minima and their indices, as torch.cummin. `scan` gives the values alone."""
        result = self.scan("min", x, axis, indices=True, **options)
        return Extrema(cast(T, result.output), cast(T, result.indices))

    def cummax(self, x: T, axis: int | None = None, **options: Unpack[ScanOptions]) -> Extrema[T]:
        """Running maxima and their indices, as torch.cummax. `scan` gives the values alone."""
        result = self.scan("max", x, axis, indices=True, **options)
        return Extrema(cast(T, result.output), cast(T, result.indices))

    def logcumsumexp(self, x: T, axis: int | None = None, **options: Unpack[ScanOptions]) -> T:
        """log(cumsum(exp(x))) without overflow, as torch.logcumsumexp."""
        return cast(T, self.scan("logsumexp", x, axis, **options).output)

    def recurrence(
        self, x: T, coefficient: Any, axis: int | None = None, **options: Unpack[ScanOptions]
    ) -> T:
        """h[i] = a[i] * h[i-1] + x[i], where a is a number or broadcasts to x."""
        return cast(T, self.scan("recurrence", x, axis, coefficient=coefficient, **options).output)

    def ewma(
        self, x: T, alpha: float, axis: int | None = None, **options: Unpack[ScanOptions]
    ) -> T:
        """As pandas' ewm(alpha=alpha, adjust=False).mean(), with `skip_nan` for ignore_na."""
        return cast(T, self.scan("ewma", x, axis, alpha=alpha, **options).output)

    def scan(
        self,
        op: Operator,
        x: T,
        axis: int | None = None,
        *,
        dim: int | None = None,
        dtype: Any = None,
        out: Any = None,
        exclusive: bool = False,
        reverse: bool = False,
        include_initial: bool = False,
        init: Any = None,
        offsets: Any = None,
        skip_nan: bool = False,
        wrap: bool = False,
        indices: bool = False,
        totals: bool | Literal["only"] = False,
        coefficient: Any = None,
        alpha: float | None = None,
        **options: Unpack[CallOptions],
    ) -> ScanResult[T]:
        """Any scan, with any of its results.

        Args:
            axis: Required above rank 1. `dim` is PyTorch's name for it.
            dtype: The output's type; by default that of `out`. It never narrows the arithmetic.
            out: Takes the result. For several, a tuple in the order output, indices, totals.
            exclusive: Each result leaves out its own element.
            reverse: Scans from the end.
            include_initial: Gives each line one more result, its start value.
            init: The start value, or one for each line.
            offsets: Cuts the axis into segments, CSR style.
            skip_nan: Passes over steps that have a NaN.
            wrap: Integers wrap around instead of raising IntegerOverflowError.
            indices: For min and max, also gives where each result came from.
            totals: Also, or only, gives each line's last inclusive value.
        """
        settings = self._settings.but(options)
        if axis is not None and dim is not None:
            raise TypeError("axis and dim are the same argument; give one")
        check_choice("totals", totals, (False, True, "only"))
        if indices and totals == "only":
            raise InvalidArgumentError("indices: they do not go with totals alone")
        asked = {"output": totals != "only", "indices": indices, "totals": totals}
        parts = [part for part in asked if asked[part]]
        outs = _outs(out, len(parts))
        results = scan_results(
            op,
            operand_of("x", x),
            dim if axis is None else axis,
            dtype_of_out(outs[0]) if dtype is None else dtype,
            init=init,
            offsets=offsets,
            coefficient=coefficient,
            alpha=alpha,
            exclusive=exclusive,
            reverse=reverse,
            include_initial=include_initial,
            skip_nan=skip_nan,
            wrap=wrap,
        )
        if isinstance(x, Resident):
            outs = [NewResident(x.lease.seconds) if out is None else out for out in outs]
        values, execution = self._evaluate(x, [results[part] for part in parts], outs, settings)
        return ScanResult(**dict(zip(parts, values, strict=True)), execution=execution)

    def histogram(
        self,
        x: Any,
        bins: Any = 10,
        range: Range | None = None,
        *,
        weights: Any = None,
        density: bool = False,
        **options: Unpack[HistogramOptions],
    ) -> Histogram[Any]:
        """As numpy.histogram: `bins` is a number of even bins, or their edges.

        Options:
            half_open: The last bin leaves out its upper edge, as the others do.
            absolute: Bins the magnitudes.
            per_row: One histogram for each run along the last axis.
        """
        binning = Binning(bins, range)
        return self._histograms(x, operand_of("x", x), binning, None, weights, density, options)[0]

    def channel_histograms(
        self,
        x: Any,
        bins: Any = 10,
        range: Range | None = None,
        *,
        channels: Iterable[int] | Mapping[int, Mapping[str, Any]] | None = None,
        weights: Any = None,
        density: bool = False,
        **options: Unpack[HistogramOptions],
    ) -> list[Histogram[Any]]:
        """One histogram for each position on the last axis, or for those in `channels`.

        As a mapping, `channels` gives each its own `bins` or `range`: {0: {"bins": 180}, 2: {}}.
        """
        samples, common = operand_of("x", x), Binning(bins, range)
        if not samples.shape:
            raise InvalidArgumentError("x: it has no axis for channels")
        listed = np.arange(samples.shape[-1]).tolist() if channels is None else list(channels)
        own = channels if isinstance(channels, Mapping) else {}
        chosen = {
            operator.index(index): (
                Binning(**{"bins": bins, "range": range, **own[index]})
                if own.get(index)
                else common
            )
            for index in listed
        }
        if len(chosen) < len(listed):
            raise InvalidArgumentError(f"channels: {listed} has one twice")
        return self._histograms(x, samples, common, chosen, weights, density, options)

    def bincount(
        self,
        x: Any,
        weights: Any = None,
        minlength: int = 0,
        *,
        length: int | None = None,
        **options: Unpack[HistogramOptions],
    ) -> Any:
        """As numpy.bincount. `length` fixes the number of bins, and leaves out other samples."""
        samples = operand_of("x", x)
        if samples.dtype.is_float and 0 not in samples.shape:
            raise TypeError(f"x: bincount takes integers, not {samples.dtype}")
        if len(samples.shape) != 1 and not options.get("per_row"):
            raise InvalidArgumentError(
                f"x: without per_row, bincount takes one axis, not shape {samples.shape}"
            )
        if length is None:
            length = bincount_length(samples, minlength)
            if length == 0 and not isinstance(x, Lazy):
                dtype = Dtype.I64 if weights is None else Dtype.F64
                rows = samples.shape[:-1] if options.get("per_row") else ()
                return samples.kind.wrap(np.zeros((*rows, 0), dtype.storage), dtype)
        binning = Binning(length, None, unit=True)
        return self._histograms(x, samples, binning, None, weights, False, options)[0].hist

    def lazy(self, x: Any) -> Lazy:
        """Starts a chain: operations on the result wait for `run`, which makes one call of them."""
        return Lazy(operand_of("x", x))

    def run(
        self, *values: Lazy, out: Any = None, **options: Unpack[CallOptions]
    ) -> tuple[Any, ...]:
        """Computes lazy values in one call. What lies between them never leaves the device.

        Each comes back as the kind that its chain started from, or goes to its place in `out`.
        """
        if not values or not all(isinstance(value, Lazy) for value in values):
            raise TypeError("run takes one or more lazy values")
        job = Job([operand_of("values", value) for value in values], _outs(out, len(values)))
        return tuple(self._service.run(job, self._settings.but(options))[0])

    def put(self, x: Any, lease: float = 60, **options: Unpack[CallOptions]) -> Resident:
        """Uploads a tensor. Should this process die, the server frees it after `lease` seconds."""
        return cast(Resident, self._copy(x, NewResident(lease), options))

    def read(self, tensor: Resident, out: Any = None, **options: Unpack[CallOptions]) -> Any:
        """Downloads a resident tensor, or a view of one, as the kind that it came from."""
        return self._copy(tensor, out, options)

    def write(self, tensor: Resident, x: Any, **options: Unpack[CallOptions]) -> None:
        """Replaces the elements of a resident tensor, or of a view of one."""
        self._copy(x, tensor, options)

    def allocate(
        self, shape: int | Sequence[int], dtype: Any = np.float64, **options: Unpack[CallOptions]
    ) -> Any:
        """Zeros in memory that a server on this host reads and writes directly.

        They are an ordinary array if there is no such server, and a tensor for a PyTorch `dtype`.
        """
        settings, element = self._settings.but(options), parse_dtype(dtype)
        if isinstance(dtype, str) and element is Dtype.BF16:
            raise TypeError("dtype: NumPy has no bfloat16; pass that of PyTorch or ml_dtypes")
        # An array of elements without bytes applies NumPy's rules at no cost.
        blank = np.empty(shape, np.dtype([]))
        size = blank.size * element.storage.itemsize
        region = self._service.allocate(size, settings) if size else None
        if region is None:
            array = np.zeros(blank.shape, element.storage)
        else:
            array = np.frombuffer(region, element.storage).reshape(blank.shape)
        return Kind("torch" if is_torch(dtype) else "numpy").wrap(array, element)

    def is_shared(self, x: Any) -> bool:
        """Whether it lies in memory that `allocate` got from a server that is still there."""
        return self._service.memory.region_of(host_array("x", x).array) is not None

    def _copy(self, x: Any, out: Any, options: CallOptions) -> Any:
        job = Job([copy_of(operand_of("x", x))], [out])
        return self._service.run(job, self._settings.but(options))[0][0]

    def _evaluate(
        self, x: Any, results: list[Result], outs: list[Any], settings: Settings
    ) -> tuple[list[Any], Execution | None]:
        if not isinstance(x, Lazy):
            return self._service.run(Job(results, outs), settings)
        if settings != self._settings or any(out is not None for out in outs):
            raise InvalidArgumentError("for lazy values, `out` and the call's options go to `run`")
        return [Lazy(result) for result in results], None

    def _histograms(
        self,
        x: Any,
        samples: Operand,
        common: Binning,
        channels: dict[int, Binning] | None,
        weights: Any,
        density: bool,
        options: HistogramOptions,
    ) -> list[Histogram[Any]]:
        rest: Any = dict(options)
        flags = {name: rest.pop(name, False) for name in ("half_open", "absolute", "per_row")}
        settings = self._settings.but(rest)
        if density and isinstance(x, Lazy):
            raise InvalidArgumentError("density: a chain cannot compute it")
        named = histogram_results(samples, common, channels, weights, **flags)
        results = [result for parts in named for result in parts.values()]
        if not results:
            return []
        values, execution = self._evaluate(x, results, [None] * len(results), settings)
        remaining = iter(values)
        histograms = []
        for parts in named:
            got = {part: next(remaining) for part in parts}
            hist = got.pop("weight_sums", got["counts"])
            if density:
                hist = samples.kind.wrap(_density(hist, got["edges"]), Dtype.F64)
            histograms.append(Histogram(hist, **got, execution=execution))
        return histograms


def _outs(out: Any, count: int) -> list[Any]:
    if out is None or isinstance(out, NewResident):
        return [out] * count
    outs = list(out) if isinstance(out, tuple) else [out]
    if len(outs) != count:
        raise InvalidArgumentError(
            f"out: there are {count} results, so it takes a tuple of {count}"
        )
    return outs


def _density(hist: Any, edges: Any) -> Any:
    sums = host_array("hist", hist).array
    return sums / np.diff(host_array("edges", edges).array) / sums.sum(axis=-1, keepdims=True)
