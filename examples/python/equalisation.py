"""Histogram equalisation, with the CDF from one chain on an image that stays on the server."""

import numpy as np
import numpy.typing as npt

import upsweep

Pixels = npt.NDArray[np.uint8]


def equalising_levels(client: upsweep.Client, image: upsweep.Resident) -> Pixels:
    """The new value for each of the 256 grey levels."""
    counts, _ = client.histogram(client.lazy(image), 256, (0, 256))
    (cdf,) = client.run(client.cumsum(counts))
    darkest = cdf[cdf > 0][0]
    levels: Pixels = np.rint(255 * (cdf - darkest).clip(0) / max(cdf[-1] - darkest, 1)).astype("u1")
    return levels


def make_image() -> Pixels:
    """Dim ripples, with noise."""
    y, x = np.mgrid[:1080, :1920]
    noise = np.random.default_rng(0).normal(0, 3, x.shape)
    image: Pixels = (60 + 20 * np.sin(np.hypot(x, y) / 40) + noise).astype("u1")
    return image


if __name__ == "__main__":
    pixels = make_image()
    with upsweep.local() as client, client.put(pixels) as image:
        whole = equalising_levels(client, image)[pixels]
        # A part of the image is a view, so nothing is sent again.
        corner = equalising_levels(client, image[:100, :100])[pixels[:100, :100]]
    print(f"contrast: {pixels.std():.1f}; equalised {whole.std():.1f}; a corner {corner.std():.1f}")
