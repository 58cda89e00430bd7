"""Calibration for quantisation: a histogram of magnitudes over a stream of bf16 activations."""

from collections.abc import Iterable, Iterator

import torch

import upsweep

BINS = 2048


def magnitudes(
    client: upsweep.Client, stream: Iterable[torch.Tensor]
) -> tuple[torch.Tensor, float]:
    """The counts of finite activations in even bins from 0, and where the last bin ends."""
    counts, top = torch.zeros(BINS, dtype=torch.int64), 1.0
    for tensor in stream:
        infinite = int(tensor.isinf().sum())  # These lie above every range.
        # Counts with equal edges add. When the range doubles, each pair of bins becomes one.
        while (
            seen := client.histogram(tensor, BINS, (0, top), absolute=True, half_open=True)
        ).above > infinite:
            counts = torch.cat([counts.view(-1, 2).sum(dim=1), counts.new_zeros(BINS // 2)])
            top *= 2
        counts += seen.counts
    return counts, top


def clipping_point(client: upsweep.Client, counts: torch.Tensor, top: float, share: float) -> float:
    """The first edge below which that share of the magnitudes lies."""
    cdf = client.cumsum(counts)
    return (int((cdf < share * int(cdf[-1])).sum()) + 1) * top / BINS


def make_activations() -> Iterator[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    for step in range(1, 7):
        yield (step * torch.randn(256, 4096, generator=generator)).bfloat16()


if __name__ == "__main__":
    with upsweep.local() as client:
        counts, top = magnitudes(client, make_activations())
        print("clip at", clipping_point(client, counts, top, 0.9999))
