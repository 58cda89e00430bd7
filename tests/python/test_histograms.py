"""Histograms against NumPy, by every transport."""

import numpy as np
import pytest
from programs import assert_same
from support import whole_numbers

import upsweep


def normal(shape, dtype="f8"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def assert_as_numpy(histogram, expected):
    hist, edges = histogram
    assert_same(hist, expected[0])
    assert_same(edges, expected[1].astype("f8"))


@pytest.mark.parametrize("size", [0, 1000, 150_001])
def test_numpys_arguments(carrier, size):
    x, weights = normal(size), whole_numbers(size, "f8")
    for arguments in [(), (7,), (2048, (-1, 2)), ([-3, 0, 0.5, 9],), (np.arange(-2, 3),)]:
        assert_as_numpy(carrier.histogram(x, *arguments), np.histogram(x, *arguments))
        assert_as_numpy(
            carrier.histogram(x, *arguments, weights=weights),
            np.histogram(x, *arguments, weights=weights),
        )


def test_density(client):
    x, edges = normal(1000), [-1, 0, 0.5, 3]
    expected = np.histogram(x, edges, density=True)
    assert_as_numpy(client.histogram(x, edges, density=True), expected)


def test_samples_in_no_bin(carrier):
    seen = carrier.histogram([-1, 0, 1, 2, 2, np.nan], [0, 1, 2], half_open=True)
    assert (seen.counts, seen.below, seen.above, seen.nan) == ([1, 1], 1, 2, 1)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize(
    "x",
    [
        normal(3000, "f4"),
        normal(3000, ">f2"),
        np.array([np.nan, -np.inf, -0.3, 0.7, np.inf], "f4"),
        np.array([np.nan, np.inf]),
        np.array([-1e308, 0, 1e308]),
        np.array([5, 5]),
        np.array([True, False]),
        np.array([-128, 3], "i1"),
        np.array([-128, 300], ">i2"),
        np.array([-(2**63), 1]),
        np.array([-(2**53) - 1, 0, 2**53 + 1]),
        np.array([2**53 + 3, 2**64 - 1025], "u8"),
    ],
)
def test_the_clients_first_pass_finds_the_servers_edges(client, x, absolute):
    inline, streamed = (
        client.histogram(x, 7, absolute=absolute, transport=transport)
        for transport in ("inline", "streamed")
    )
    assert_same(streamed.edges, inline.edges)
    assert_same(streamed.counts, inline.counts)
    assert streamed.counts.sum() == np.isfinite(x).sum()


def test_the_first_pass_covers_every_block_of_any_layout(client):
    x = np.zeros((1100, 1001), "f4").T
    x[-1, -1], x[500, 3] = 9, -1
    assert_as_numpy(client.histogram(x), np.histogram(x, range=(-1.0, 9.0)))


@pytest.mark.parametrize("bounds", [None, (-1, 1)])
def test_per_row(carrier, bounds):
    x = normal((300, 1001))
    seen = carrier.histogram(x, 500, bounds, per_row=True)
    expected = [np.histogram(row, 500, bounds) for row in x]
    assert_same(seen.counts, [counts for counts, _ in expected])
    assert_same(seen.edges, expected[0][1] if bounds else [edges for _, edges in expected])


def test_channels(carrier):
    image, weights = normal((300, 400, 3)), whole_numbers((300, 400), "f8")
    for bins in (5, [-1, 0, 2]):
        seen = carrier.channel_histograms(image, bins, weights=weights)
        assert len(seen) == 3
        for channel, histogram in enumerate(seen):
            assert_as_numpy(histogram, np.histogram(image[..., channel], bins, weights=weights))
    last, first = carrier.channel_histograms(image, 4, channels={2: {"bins": [0, 1, 5]}, 0: {}})
    assert_as_numpy(last, np.histogram(image[..., 2], [0, 1, 5]))
    assert_as_numpy(first, np.histogram(image[..., 0], 4))
    with pytest.raises(upsweep.InvalidArgumentError, match="channel"):
        carrier.channel_histograms(image, channels=[3])


def test_edges_too_large_for_a_message(carrier):
    x, edges = normal(100_000), np.linspace(-3, 3, 200_000)
    assert_as_numpy(carrier.histogram(x, edges), np.histogram(x, edges))


def test_bincount(carrier):
    x, weights = whole_numbers(300_000, "u2"), whole_numbers(300_000, "f8", seed=1)
    assert_same(carrier.bincount(x), np.bincount(x))
    assert_same(carrier.bincount(x, weights, 20), np.bincount(x, weights, 20))
    assert_same(carrier.bincount(x, length=3), np.bincount(x)[:3])
    assert_same(carrier.bincount(x[:0]), np.bincount(x[:0]))
    assert carrier.bincount([3, 1, 1]) == [0, 2, 0, 1]
    assert carrier.bincount([[2, 0], [1, 1]], per_row=True) == [[1, 0, 1], [0, 2, 0]]


def test_refusals_name_the_cause(client):
    with pytest.raises(ValueError, match="negative"):
        client.bincount([1, -1])
    with pytest.raises(TypeError, match="integers"):
        client.bincount([0.5])
    for x in (1, [[1, 2]]):
        with pytest.raises(ValueError, match="one axis"):
            client.bincount(x)
    with pytest.raises(TypeError, match="bins: 'auto'"):
        client.histogram([1], "auto")
    with pytest.raises(ValueError, match="bins: 0"):
        client.histogram([1], 0)
    with pytest.raises(upsweep.Error, match="bins"):
        client.histogram([1], 2**40)
    with pytest.raises(ValueError, match="weights"):
        client.histogram(np.ones(100_000), weights=np.ones(100_001))
