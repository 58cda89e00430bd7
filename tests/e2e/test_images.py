"""PNG input, from files that this module encodes as the PNG specification says."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from programs import Array, Cli, assert_same

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, GREY_ALPHA: 2, RGBA: 4}
# For each pass of an interlaced image: its first row and column, and their steps.
ADAM7 = [
    *((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)),
    *((2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)),
]


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def header(width: int, height: int, depth: int, colour: int, interlaced: bool = False) -> bytes:
    fields = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", fields)


def png(x: Array, depth: int, colour: int, interlaced: bool = False, extra: bytes = b"") -> bytes:
    data = b""
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in x[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            data += b"\0" + np.packbits(bits).tobytes()
    start = header(x.shape[1], x.shape[0], depth, colour, interlaced)
    return start + extra + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


def samples(depth: int, channels: int) -> Array:
    shape = (9, 13) if channels == 1 else (9, 13, channels)
    return np.random.default_rng(11).integers(0, 2**depth, shape)


def read_back(cli: Cli, data: bytes) -> Array:
    Path("x.png").write_bytes(data)
    return np.diff(cli.array("scan", "sum", "x.png", "--axis", 0).astype(int), axis=0, prepend=0)


@pytest.mark.parametrize("interlaced", [False, True])
def test_every_colour_type_and_depth_is_read_unaltered(cpu: Cli, interlaced: bool) -> None:
    gamma = chunk(b"gAMA", struct.pack(">I", 20_000))
    for colour, channels in CHANNELS.items():
        for depth in (1, 2, 4, 8, 16) if colour == GREY else (8, 16):
            x = samples(depth, channels)
            keyed = chunk(b"tRNS", bytes(2 * channels)) if colour in (GREY, RGB) else b""
            assert_same(read_back(cpu, png(x, depth, colour, interlaced, gamma + keyed)), x)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_gives_its_entries(cpu: Cli, depth: int) -> None:
    entries = np.random.default_rng(12).integers(0, 256, (2**depth, 4))
    x = samples(depth, 1)
    colours = chunk(b"PLTE", entries[:, :3].astype("u1").tobytes())
    alphas = chunk(b"tRNS", entries[:, 3].astype("u1").tobytes())
    assert_same(read_back(cpu, png(x, depth, PALETTE, extra=colours)), entries[x, :3])
    assert_same(read_back(cpu, png(x, depth, PALETTE, extra=colours + alphas)), entries[x])


def test_an_image_is_binned_by_channel(cli: Cli) -> None:
    x = samples(8, 4)
    Path("x.png").write_bytes(png(x, 8, RGBA))
    counts = np.array([np.bincount(x[..., i].ravel(), minlength=256) for i in range(4)])
    command = ("histogram", "x.png", "--unit-bins", 256)
    assert_same(cli.array(*command), counts)
    assert_same(cli.array(*command, "--channels"), counts)
    named = json.loads(cli.run("histogram", "-", "--json", stdin=png(x, 8, RGBA)).out)
    assert [each["channel"] for each in named["histograms"]] == ["red", "green", "blue", "alpha"]

    Path("x.png").write_bytes(png(x[..., 0], 8, GREY))
    assert_same(cli.array(*command), counts[0])
    assert_same(cli.array(*command, "--channels"), counts[:1])


WHOLE = png(samples(8, 3), 8, RGB)
NO_PIXELS = chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")
REFUSED = {
    "it is truncated": WHOLE[:-20],
    "CRC error": WHOLE[:-14] + b"xx" + WHOLE[-12:],
    "past the limit": header(40_000, 40_000, 8, GREY) + NO_PIXELS,
    "to a row": header(2**29, 1, 1, GREY) + NO_PIXELS,
    "too short for 30000 x 30000": header(30_000, 30_000, 8, GREY) + NO_PIXELS,
    "does not start as a PNG file": b"\xff\xd8\xff\xe0",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_image_is_refused_with_the_cause(cpu: Cli, cause: str) -> None:
    Path("bad.png").write_bytes(REFUSED[cause])
    assert cause in cpu.refusal("histogram", "bad.png")
