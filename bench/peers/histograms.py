"""Histograms of 1 GiB on the GPU."""

from collections.abc import Iterator

import torch

from peers import bridge, gpu
from peers.bridge import Tensor
from peers.timing import GIB, Row, Wanted


def f32_samples(kind: str) -> Tensor:
    x = torch.empty(GIB // 4, 1, device="cuda")
    if kind == "uniform":
        return x.uniform_()
    return x.normal_(0.5, 0.1) if kind == "normal" else x.fill_(0.3)


def measure(table: str, name: str, pixels: Tensor, bins: int, top: int) -> Row:
    channels = pixels.shape[1]
    counts = torch.empty(channels, bins, dtype=torch.int64, device="cuda")
    rest = torch.empty(channels, bins + 5, dtype=torch.int64, device="cuda")
    row = gpu.measure(table, name, bridge.histogram(pixels, top, counts, rest), pixels, counts)
    for channel in range(channels):
        # With a power of two of bins, this product is exact.
        scaled = pixels[:, channel].float() * (bins / top)
        inside = scaled[(scaled >= 0) & (scaled <= bins)].long().clamp_(max=bins - 1)
        if not torch.equal(counts[channel], torch.bincount(inside, minlength=bins)):
            raise AssertionError(f"{name}: wrong counts")
    return row


def time_peers(row: Row, pixels: Tensor, bins: int, top: int) -> None:
    import cupy

    counts = torch.empty(pixels.shape[1], bins, dtype=torch.int32, device="cuda")
    # CUB's scratch memory is the bins times its blocks, and its offsets into that are 32-bit.
    if bins <= 1 << 16:
        arguments = (bridge.dtype_of(pixels), pixels, *pixels.shape, bins, counts)
        row.peers["CUB"] = gpu.seconds(bridge.bind("CubHistogram", *arguments))
    channels = pixels.unbind(1)
    arrays = [cupy.from_dlpack(channel) for channel in channels]
    if pixels.dtype == torch.uint8:
        row.peers["PyTorch"] = gpu.seconds(
            lambda: [torch.bincount(c, None, bins) for c in channels]
        )
    else:
        row.peers["PyTorch"] = gpu.seconds(lambda: torch.histc(pixels, bins, 0, top))
    row.peers["CuPy"] = gpu.seconds(lambda: [cupy.histogram(a, bins, (0, top)) for a in arrays])


def measure_weighted(table: str, name: str, dtype: str, bins: int, with_peers: bool) -> Row:
    x = f32_samples("uniform")[: GIB // 8]
    weights = torch.randn(len(x), dtype=getattr(torch, dtype), device="cuda")
    counts = torch.empty(1, bins, dtype=torch.int64, device="cuda")
    rest = torch.empty(bins + 5, dtype=torch.int64, device="cuda")
    sums = torch.empty(bins, dtype=torch.float64, device="cuda")
    call = bridge.histogram(x, 1, counts, rest, weights=weights, sums=sums)
    row = gpu.measure(table, name, call, x, weights)
    numbers = (x[:, 0] * bins).long().clamp_(max=bins - 1)
    if not torch.allclose(sums, torch.bincount(numbers, weights.double(), bins), atol=1e-6):
        raise AssertionError(f"{name}: wrong sums")
    if with_peers:
        row.peers["PyTorch"] = gpu.seconds(lambda: torch.bincount(numbers, weights, bins))
    return row


def run(wanted: Wanted, with_peers: bool) -> Iterator[Row]:
    def rows(table: str, name: str, pixels: Tensor, bins: int, top: int) -> Row:
        row = measure(table, name, pixels, bins, top)
        if with_peers:
            time_peers(row, pixels, bins, top)
        return row

    for bins in (256, 2048, 16384, 65536, 1 << 20):
        for kind in ("uniform", "normal", "all equal"):
            if wanted("histogram float32", name := f"{bins} bins, {kind}"):
                yield rows("histogram float32", name, f32_samples(kind), bins, 1)
    for dtype in ("float32", "float64"):
        for bins in (16, 256, 4096):
            if wanted(table := "histogram with weights", name := f"{bins} bins, {dtype} weights"):
                yield measure_weighted(table, name, dtype, bins, with_peers)
    for channels in (1, 3, 4):
        if wanted("histogram uint8", name := f"256 bins, channels: {channels}"):
            shape = (GIB // channels, channels)
            pixels = torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda")
            yield rows("histogram uint8", name, pixels, 256, 256)
