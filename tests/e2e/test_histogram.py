"""`upsweep histogram`, against NumPy."""

import io
from pathlib import Path

import numpy as np
from programs import Cli, assert_same

SAMPLES = np.random.default_rng(2).standard_normal(10_000)


def test_even_bins_have_numpys_counts_and_edges(cli: Cli) -> None:
    for x in (SAMPLES, SAMPLES.astype("f4")):
        counts, edges = np.histogram(x, bins=7, range=(-1.1, 2.3))
        text = cli.text("histogram", x, "--bins", 7, "--range", -1.1, 2.3)
        table = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
        assert_same(table, np.column_stack([edges[:-1], edges[1:], counts]))
    assert_same(cli.array("histogram", SAMPLES), np.histogram(SAMPLES)[0])


def test_edges_and_unit_bins(cli: Cli) -> None:
    x = np.array([0, 1, 2, 2, -2])
    Path("edges.csv").write_text("-inf,1,2\n")
    assert_same(cli.array("histogram", x, "--edges", "edges.csv"), [2, 3])
    assert_same(cli.array("histogram", x, "--edges", "edges.csv", "--half-open"), [2, 1])
    assert_same(cli.array("histogram", x, "--unit-bins", 4, "--absolute"), [1, 1, 3, 0])
    assert "edges" in cli.refusal("histogram", x, "--edges", np.array([2.0, 1.0]))


def test_samples_in_no_bin_are_reported(cli: Cli) -> None:
    outcome = cli.run("histogram", np.array([-1, 0.5, 2, 3, np.nan]), "--unit-bins", 1)
    assert outcome.out == "low,high,count\n0.0,1.0,1\n"
    assert "1 below, 2 above, 1 NaN" in outcome.err


def test_weights_are_summed_exactly(cli: Cli) -> None:
    weights = np.array([1e100, 0.5, -1e100, 2])
    command = ("histogram", np.array([0, 0, 0, 1]), "--unit-bins", 2, "--weights", weights)
    assert cli.text(*command) == "low,high,count,weight\n0.0,1.0,3,0.5\n1.0,2.0,1,2.0\n"
    assert_same(cli.array(*command), [0.5, 2.0])


def test_channels(cli: Cli) -> None:
    image = np.random.default_rng(3).integers(0, 256, (40, 50, 3), dtype=np.uint8)
    expected = [np.bincount(image[..., channel].ravel(), minlength=256) for channel in range(3)]
    assert_same(cli.array("histogram", image, "--channels", "--unit-bins", 256), expected)
    text = cli.text("histogram", image, "--channels", "--bins", 1, "--range", 0, 255)
    assert text.splitlines()[::3] == ["channel,low,high,count", "2,0.0,255.0,2000"]


def test_each_row_has_its_own_range(cli: Cli) -> None:
    x = np.array([[0.0, 0.5, 2], [10, 19, 20]])
    assert cli.text("histogram", x, "--per-row", "--bins", 2) == (
        "row,low,high,count\n0,0.0,1.0,2\n0,1.0,2.0,1\n1,10.0,15.0,1\n1,15.0,20.0,2\n"
    )
    shared = cli.array("histogram", x, "--per-row", "--bins", 2, "--range", 0, 20)
    assert_same(shared, [[3, 0], [0, 3]])


def test_a_table_is_binned_by_column_or_by_row(cli: Cli) -> None:
    table = "day,a,b\nMon,0,1.5\nTue,0,0.5\nWed,1,1.5\n"
    command = ("histogram", "-", "--unit-bins", 2)
    assert cli.text(*command, stdin=table) == (
        "column,low,high,count\na,0.0,1.0,2\na,1.0,2.0,1\nb,0.0,1.0,1\nb,1.0,2.0,2\n"
    )
    assert_same(cli.array(*command, stdin=table), [[2, 1], [1, 2]])
    assert_same(cli.array(*command, "--column", "b", stdin=table), [1, 2])
    assert_same(cli.array(*command, "--per-row", stdin=table), [[1, 1], [2, 0], [0, 2]])


def test_the_gpu_gives_the_cpus_output(cpu: Cli, gpu: Cli) -> None:
    x = np.random.default_rng(4).standard_normal((500, 200, 3)).astype("f4")
    for flags in [(), ("--channels",), ("--per-row",), ("--weights", x)]:
        command = ("histogram", x, "--bins", 5, *flags)
        assert gpu.text(*command) == cpu.text(*command)
