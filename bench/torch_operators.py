"""Times upsweep.torch on a GPU beside PyTorch, accelerated-scan and fla, and prints Markdown.

It checks each of Upsweep's gradients against the peer's. See docs/torch.md.
"""

import argparse
import functools
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
from peers import gpu, recurrences, scans
from peers.timing import GIB

import upsweep.torch as ut

# On some shapes PyTorch takes minutes. A part of the axis that takes it this long stands for all.
SLOW_SECONDS = 0.015

Function = Callable[..., Any]
# A row's name, and Upsweep's time and the peer's.
Timed = tuple[str, float, float]


def both_ways(function: Function, grad: torch.Tensor, *inputs: torch.Tensor) -> Any:
    result = function(*inputs)
    return torch.autograd.grad(result[0] if isinstance(result, tuple) else result, inputs, grad)


def check(name: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
    """Loosely, as the recurrence's peers accumulate in f32 or less."""
    if not (ours.float() - theirs).norm() <= 0.05 * theirs.float().norm():
        raise AssertionError(f"{name}: the gradients differ")


def time_scan(name: str, wanted: Callable[[str], bool]) -> Iterator[Timed]:
    for extents, dim in scans.SHAPES:
        x = torch.randn(GIB // 4, device="cuda").view(extents)
        label = f"{' x '.join(map(str, x.shape))}, dim {dim}"
        if not wanted(f"{name}/{label}"):
            continue
        x = (1 + x / 2**16 if name == "cumprod" else x).requires_grad_()
        grad = torch.rand_like(x)
        ours, theirs = (functools.partial(getattr(m, name), dim=dim) for m in (ut, torch))
        length = min(x.shape[dim], 1 << 14)
        while True:
            part = (t.detach().narrow(dim, 0, length).contiguous() for t in (grad, x))
            short = next(part), next(part).requires_grad_()
            seconds = gpu.seconds(functools.partial(both_ways, theirs, *short))
            if seconds > SLOW_SECONDS or length == x.shape[dim]:
                break
            length = min(4 * length, x.shape[dim])
        parts = x.shape[dim] // length
        # In f32, PyTorch's product of a long line drifts.
        wide = (each.detach().double().requires_grad_() for each in short)
        check(label, both_ways(ours, *short)[0], both_ways(theirs, *wide)[0])
        yield (
            label + (f" (1/{parts} for PyTorch)" if parts > 1 else ""),
            gpu.seconds(functools.partial(both_ways, ours, grad, x)),
            seconds * parts,
        )


def time_small(wanted: Callable[[str], bool]) -> Iterator[Timed]:
    for power in range(10, 23, 2):
        if wanted(f"small cumsum/2^{power}"):
            x = torch.rand(1 << power, device="cuda")
            ours, theirs = (gpu.seconds(functools.partial(m.cumsum, x, 0)) for m in (ut, torch))
            yield f"2^{power}", ours, theirs


def time_recurrence(wanted: Callable[[str], bool]) -> Iterator[Timed]:
    for dtype in (torch.float32, torch.bfloat16):
        for shape, dim in recurrences.SHAPES:
            label = f"{' x '.join(map(str, shape))}, dim {dim}, {str(dtype).removeprefix('torch.')}"
            if not wanted(f"recurrence/{label}"):
                continue
            x, grad = (torch.randn(shape, device="cuda", dtype=dtype) for _ in range(2))
            a = 0.5 + torch.rand_like(x) / 2
            ours = functools.partial(
                both_ways,
                functools.partial(ut.recurrence, dim=dim),
                grad,
                x.requires_grad_(),
                a.requires_grad_(),
            )
            if dim == 2:
                from accelerated_scan.scalar import scan

                peer, theirs = (
                    "accelerated-scan",
                    functools.partial(both_ways, lambda x, a: scan(a, x), grad, x, a),
                )
            else:
                from fla.ops.hgrn import chunk_hgrn

                log_a = a.detach().log().requires_grad_()
                peer, theirs = "fla", functools.partial(both_ways, chunk_hgrn, grad, x, log_a)
            check(label, ours()[0], theirs()[0])
            yield f"{label} ({peer})", gpu.seconds(ours), gpu.seconds(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for 'table/row'")
    only = parser.parse_args().only

    def wanted(row: str) -> bool:
        return re.search(only, row) is not None

    names = ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp")
    tables = {
        "`cumsum`, forward alone": time_small(wanted),
        **{f"`{name}` with backward": time_scan(name, wanted) for name in names},
        "`recurrence` with backward": time_recurrence(wanted),
    }
    print(f"# upsweep.torch\n\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for title, rows in tables.items():
        print(f"\n## {title}\n")
        print("| Shape | ms | The peer's ms | Against the peer |\n|---|---:|---:|---:|")
        ratios = []
        for label, ours, theirs in rows:
            ratios.append(theirs / ours)
            print(
                f"| {label} | {ours * 1e3:.4f} | {theirs * 1e3:.4f} | {ratios[-1]:.2f} x |",
                flush=True,
            )
        if ratios:
            print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} x |", flush=True)


if __name__ == "__main__":
    main()
