"""Scans on the GPU: ten shapes, odd sizes and ragged lines."""

from collections.abc import Iterator
from concurrent.futures import wait
from dataclasses import dataclass

import torch

from peers import bridge, checks, gpu
from peers.bridge import Tensor
from peers.timing import GIB, Row, Wanted

# A shape and its axis. -1 stands for the extent that makes the input 1 GiB.
SHAPES = [
    ((-1,), 0),
    ((4, -1), 1),
    ((256, -1), 1),
    ((-1, 16384), 1),
    ((-1, 128), 1),
    ((-1, 8), 1),
    ((-1, 16384), 0),
    ((-1, 128), 0),
    ((-1, 4), 0),
    ((-1, 4096, 256), 1),
]
# Each is followed by the nearest aligned shape.
ODD_SHAPES = [
    ((256, 151937), 1),
    ((256, 151552), 1),
    *(pair for axis in range(3) for pair in (((8313, 20, 1001), axis), ((8192, 20, 1024), axis))),
]
WORK = [
    ("sum", "float32"),
    ("sum", "bfloat16"),
    ("max", "float32"),
    ("prod", "float32"),
    ("recurrence", "float32"),
    ("logsumexp", "float32"),
    ("logsumexp", "bfloat16"),
    ("logsumexp", "float64"),
]


@dataclass(frozen=True)
class Case:
    table: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    axis: int
    # Elements by which the input and the output miss a 16-byte boundary.
    skew: int = 0

    @property
    def name(self) -> str:
        def extent(n: int) -> str:
            return f"2^{n.bit_length() - 1}" if n >= 1 << 17 and n.bit_count() == 1 else str(n)

        skew = ", unaligned start" if self.skew else ""
        return f"{' x '.join(map(extent, self.shape))}, axis {self.axis}{skew}"


def cases() -> Iterator[Case]:
    for op, dtype in WORK:
        elements = GIB // getattr(torch, dtype).itemsize
        for shape, axis in SHAPES:
            whole = tuple(torch.empty(elements, device="meta").view(shape).shape)
            yield Case(f"{op} {dtype}", op, dtype, whole, axis)
    for dtype in ("float32", "bfloat16"):
        for shape, axis in ODD_SHAPES:
            yield Case(f"odd sizes, sum {dtype}", "sum", dtype, shape, axis)
        for skew in (1, 0):
            yield Case(f"odd sizes, sum {dtype}", "sum", dtype, (1 << 28,), 0, skew)


def empty(case: Case) -> Tensor:
    size = torch.Size(case.shape).numel() + case.skew
    memory = torch.full((size,), torch.nan, dtype=getattr(torch, case.dtype), device="cuda")
    return memory[case.skew :].view(case.shape)


def measure(case: Case) -> tuple[Row, Tensor, Tensor]:
    """Returns the row, the input and the coefficients."""
    x = empty(case).normal_()
    if case.op == "prod":
        x.mul_(1e-4).exp_()
    out = empty(case)
    extras = {
        "indices": torch.empty_like(x, dtype=torch.int64) if case.op == "max" else None,
        "coefficients": empty(case).uniform_(0.9, 1) if case.op == "recurrence" else None,
    }
    row = gpu.measure(
        case.table,
        case.name,
        bridge.scan(case.op, x, case.axis, out, **extras),  # type: ignore[arg-type]
        x,
        out,
        *extras.values(),
    )
    checks.check_scan(case.op, x, case.axis, out, **extras)
    return row, x, extras["coefficients"]


def ragged_lengths(name: str, count: int) -> Tensor:
    """More than enough of them to cover `count` elements."""
    if name == "power-law lengths":
        # Pareto with index 1.1, from 4 up to 2^24.
        lengths = 4 * torch.rand(count // 4, device="cuda") ** (-1 / 1.1)
        return lengths.clamp_(max=1 << 24).long()
    mean = int(name.split()[-1])
    return torch.empty(2 * count // mean, device="cuda").geometric_(1 / mean).long()


def measure_ragged(table: str, name: str, with_peers: bool) -> Row:
    x = torch.randn(GIB // 4, device="cuda")
    ends = ragged_lengths(name, len(x)).cumsum(0)
    offsets = torch.cat([ends.new_zeros(1), ends[ends < len(x)], ends.new_full((1,), len(x))])
    out = torch.full_like(x, torch.nan)
    row = gpu.measure(table, name, bridge.scan("sum", x, 0, out, offsets=offsets), x, out, offsets)
    checks.check_scan("sum", x, 0, out, offsets=offsets)
    if with_peers:
        keys = torch.arange(len(offsets) - 1, dtype=torch.int32, device="cuda")
        keys = keys.repeat_interleave(offsets.diff())
        row.peers["CUB"] = gpu.seconds(bridge.bind("CubSumByKey", keys, x, len(x), out))
    return row


def run(wanted: Wanted, with_peers: bool) -> Iterator[Row]:
    torch.manual_seed(1)
    chosen = [case for case in cases() if wanted(case.table, case.name)]
    compared = [case for case in chosen if with_peers and not case.table.startswith("odd")]
    compiled = {}
    if compared:
        from peers import scan_peers

        # By default, JAX would compute f64 in f32.
        for_jax = [case for case in compared if case.dtype != "float64"]
        compiled = {c: scan_peers.compile_jax(c.op, c.shape, c.axis, c.dtype) for c in for_jax}
        wait(compiled.values())
    for case in chosen:
        row, x, a = measure(case)
        if case in compared:
            torch.cuda.empty_cache()
            scan_peers.time_eager(row, case.op, x, case.axis)
        if case in compiled:
            scan_peers.time_jax(row, x, a, compiled[case].result())
        yield row
    for name in ("mean length 8", "mean length 256", "mean length 100000", "power-law lengths"):
        if wanted("ragged sum float32", name):
            yield measure_ragged("ragged sum float32", name, with_peers)
