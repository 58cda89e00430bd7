"""`upsweep scan` on arrays, against NumPy."""

from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from programs import Array, Cli, assert_same

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
OPERATORS = ["sum", "prod", "min", "max", "logsumexp", "recurrence"]


def normal(shape: tuple[int, ...], dtype: str = "f4") -> Array:
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def test_every_type_gives_numpys_values_and_type(cli: Cli) -> None:
    for dtype in DTYPES:
        x = np.array([[1, 3, 2], [2, 0, 5]]).astype(dtype)
        wide = np.int64 if dtype == "?" else None
        assert_same(cli.array("scan", "sum", x), np.cumsum(x, axis=-1, dtype=wide))
        assert_same(cli.array("scan", "prod", x), np.cumprod(x, axis=-1, dtype=wide))
        assert_same(cli.array("scan", "min", x), np.minimum.accumulate(x, axis=-1))
        assert_same(cli.array("scan", "max", x), np.maximum.accumulate(x, axis=-1))


def test_every_axis(cli: Cli) -> None:
    x = np.arange(5 * 37 * 3).reshape(5, 37, 3)
    for axis in (0, 1, 2, -2):
        assert_same(cli.array("scan", "sum", x, "--axis", axis), np.cumsum(x, axis=axis))
    assert "axis" in cli.refusal("scan", "sum", x, "--axis", 3)


def test_a_long_float_sum_is_rounded_once(cli: Cli) -> None:
    x = np.abs(normal((20_000,)))
    exact = np.array([float(total) for total in accumulate(map(Fraction, x.tolist()))])
    result = cli.array("scan", "sum", x)
    assert result.dtype == np.float32
    assert np.all(np.abs(result - exact) <= np.spacing(result))


def test_logsumexp(cli: Cli) -> None:
    x = normal((3, 500), "f8")
    expected = np.logaddexp.accumulate(x, axis=-1)
    np.testing.assert_allclose(cli.array("scan", "logsumexp", x), expected, rtol=0, atol=1e-13)


def test_recurrence(cli: Cli) -> None:
    b = np.array([1.0, 1.0])
    command = ("scan", "recurrence", b, "--coefficient")
    assert_same(cli.array(*command, "-0.5"), [1.0, 0.5])
    assert_same(cli.array(*command, np.array([2.0, 3.0]), "--init", 5), [11.0, 34.0])
    assert_same(cli.array(*command, np.array([2, 3]), "--init", 5, "--reverse"), [33.0, 16.0])
    assert "coefficient" in cli.refusal("scan", "recurrence", b)


def test_ewma(cli: Cli) -> None:
    command = ("scan", "ewma", np.array([4, np.nan, 8, 2]))
    assert_same(cli.array(*command, "--alpha", 0.5, "--skip-nan"), [4.0, 4.0, 6.0, 4.0])
    assert "alpha" in cli.refusal(*command)


def test_options_that_move_or_start_a_line(cli: Cli) -> None:
    command = ("scan", "sum", np.array([1, 2, 3]))
    assert_same(cli.array(*command, "--exclusive"), [0, 1, 3])
    assert_same(cli.array(*command, "--reverse"), [6, 5, 3])
    assert_same(cli.array(*command, "--include-initial"), [0, 1, 3, 6])
    assert_same(cli.array(*command, "--init", -(2**62) - 2), np.array([1, 3, 6]) - 2**62 - 2)
    assert_same(cli.array(*command, "--dtype", "f16"), np.array([1, 3, 6], "f2"))
    assert_same(cli.array("scan", "max", np.array([1.0]), "--init", "-inf"), [1.0])
    assert "init" in cli.refusal(*command, "--init", 0.5)


def test_segments_and_totals(cli: Cli) -> None:
    x = np.array([[1, 2, 3], [4, 5, 6]])
    Path("offsets.csv").write_text("0\n2\n2\n3\n")
    command = ("scan", "sum", x, "--offsets", "offsets.csv")
    assert_same(cli.array(*command, "--totals", "totals.npy"), [[1, 3, 3], [4, 9, 6]])
    assert_same(np.load("totals.npy"), [[3, 0, 3], [9, 0, 6]])
    assert cli.text(*command, "--include-initial") == "0,1,3,0,0,3\n0,4,9,0,0,6\n"
    assert cli.text("scan", "sum", x, "--totals", "-") == "6\n15\n"


def test_nan_and_indices(cli: Cli) -> None:
    command = ("scan", "max", np.array([0, np.nan, 7]), "--indices", "indices.npy")
    assert_same(cli.array(*command), [0, np.nan, np.nan])
    assert_same(np.load("indices.npy"), [0, 1, 1])
    assert_same(cli.array(*command, "--skip-nan"), [0.0, 0.0, 7.0])
    assert_same(np.load("indices.npy"), [0, 0, 2])


def test_overflow_is_an_error_unless_wrapped(cli: Cli) -> None:
    x = np.array([2**62, 2**62])
    assert "position 1" in cli.refusal("scan", "sum", x)
    assert_same(cli.array("scan", "sum", x, "--wrap"), [2**62, -(2**63)])


def test_a_single_number_and_no_numbers(cli: Cli) -> None:
    assert_same(cli.array("scan", "sum", np.array(2.5)), 2.5)
    assert cli.text("scan", "sum", np.array(2.5), "--include-initial") == "0.0\n2.5\n"
    assert cli.text("scan", "sum", np.array(2.5), "--totals", "-") == "2.5\n"
    for shape in [(0,), (2, 0), (0, 2)]:
        assert_same(cli.array("scan", "sum", np.zeros(shape)), np.zeros(shape))
    assert cli.text("scan", "prod", np.zeros((2, 0)), "--totals", "-") == "1.0\n1.0\n"


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_gpu_gives_the_cpus_bits(cpu: Cli, gpu: Cli, operator: str) -> None:
    flags = ["--coefficient", "0.99"] if operator == "recurrence" else []
    for dtype in ("f2", "f4", "f8"):
        for shape, axis in [((300_001,), 0), ((9_000, 7), 0), ((7, 9_000), 1)]:
            x = 1 + normal(shape, dtype) / 64
            command = ("scan", operator, x, "--axis", axis, *flags)
            assert gpu.array(*command).tobytes() == cpu.array(*command).tobytes(), (dtype, shape)
