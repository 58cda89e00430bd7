"""Volume rendering: the light that reaches each sample, on rays of differing lengths."""

import numpy as np
import numpy.typing as npt

import upsweep

Floats = npt.NDArray[np.float32]
Counts = npt.NDArray[np.int64]


def transmittance(client: upsweep.Client, opacity: Floats, counts: Counts) -> tuple[Floats, Floats]:
    """The light left before each sample, and after each ray. The rays' samples lie end to end."""
    offsets = client.cumsum(counts, include_initial=True)
    light = client.scan("prod", 1 - opacity, offsets=offsets, exclusive=True, totals=True)
    assert light.output is not None and light.totals is not None
    return light.output, light.totals


def make_rays() -> tuple[Floats, Counts]:
    """Some rays miss the scene, and have no samples."""
    random = np.random.default_rng(0)
    counts = random.integers(0, 128, 10_000)
    return random.random(int(counts.sum()), np.float32) / np.float32(10), counts


if __name__ == "__main__":
    opacity, counts = make_rays()
    with upsweep.local() as client:
        before, background = transmittance(client, opacity, counts)
    absorbed = (before * opacity).sum() / len(counts)
    print(f"absorbed {absorbed:.3f} of the light; {background.mean():.3f} reached the background")
