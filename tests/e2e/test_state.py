"""--state and slow pipes: a run in parts is one run."""

import contextlib
import itertools
import json
import os
import select
import shutil
import struct
import subprocess
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from programs import ROOT, TIMEOUT_SECONDS, Cli, assert_same, environment, program
from test_display import on_terminal

STATE = ("--state", "s.state")
CUTS = list(itertools.pairwise([0, 1, 1, 40, 9000, 9001, 12_000]))


def files() -> list[str]:
    return sorted(path.name for path in Path().iterdir())


def saved() -> bytes:
    return Path("s.state").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        ("scan", "sum"),
        ("scan", "ewma", "--alpha", 0.01),
        ("scan", "sum", "--include-initial", "--init", 3),
        ("rolling", "mean", "--window", 50),
    ],
)
def test_an_array_in_parts_has_the_bits_of_one_run(cli: Cli, command: tuple[object, ...]) -> None:
    x = np.random.default_rng(1).normal(size=(12_000, 2))
    parts = [cli.array(*command, x[a:b], "--axis", 0, *STATE) for a, b in CUTS]
    assert_same(np.concatenate(parts), cli.array(*command, x, "--axis", 0))
    assert f"kind={command[0]}\n".encode() in saved()


def test_arrays_against_numpy(cli: Cli) -> None:
    x = np.random.default_rng(2).integers(0, 100, 12_000, "i4")
    sums, windows = [], []
    for a, b in CUTS:
        raw = cli.run("scan", "sum", "-", "--input-dtype", "i32", *STATE, stdin=x[a:b].tobytes())
        sums += raw.out.split()
        windows.append(cli.array("rolling", "max", x[a:b], "--window", 9, "--state", "max"))
    assert_same(np.array(sums, int), x.cumsum())
    assert_same(np.concatenate(windows)[8:], sliding_window_view(x, 9).max(1).astype(float))


def test_a_reverse_scan_takes_the_last_part_first(cli: Cli) -> None:
    x = np.arange(10)
    parts = [cli.array("scan", "sum", part, "--reverse", *STATE) for part in (x[6:], x[:6])]
    assert_same(np.concatenate(parts[::-1]), x[::-1].cumsum()[::-1])


def test_histograms_of_arrays_against_numpy(cli: Cli) -> None:
    random = np.random.default_rng(3)
    x, w = random.integers(0, 4, (12_000, 2)), random.integers(-99, 99, 12_000) / 8
    for a, b in CUTS:
        flags = ("--unit-bins", 4, "--state")
        apart = cli.array("histogram", x[a:b], "--channels", "--weights", w[a:b], *flags, "apart")
        rows = cli.array("histogram", x[a:b].T.copy(), "--per-row", *flags, "rows")
        joint = cli.array("histogram", x[a:b], "--joint", *flags, "joint")
    assert_same(apart, [np.bincount(column, w) for column in x.T])
    assert_same(rows, [np.bincount(column) for column in x.T])
    assert_same(joint, np.histogramdd(x, [range(5)] * 2)[0].astype(int))


def test_weights_stay_exact(cli: Cli) -> None:
    for weight in ("1e16", "1", "-1e16"):
        flags = ("--unit-bins", 1, "--weights", "w", *STATE)
        text = cli.text("histogram", "-", *flags, stdin=f"x,w\n0,{weight}\n")
    assert text == "low,high,count,weight\n0.0,1.0,3,1.0\n"


def trades(count: int) -> str:
    """Keys first appear later, and out of order. `x` has gaps, and integers until row 40.
    `late` holds large integers until row 9000, and `n` always holds integers."""
    random = np.random.default_rng(4)
    keys = ["m", "10", "", "é b", "9", "a"]
    lines = []
    for i in range(count):
        key = keys[random.integers(1 + i // 20) % 6 if i < 9500 else 0]
        x = "" if i % 97 == 0 else random.normal() if i >= 40 else i
        late = random.integers(2**48) if i < 9000 else random.normal()
        lines.append(f"t{i},{key},{x},{random.integers(-9, 9)},{late},{random.random()}\n")
    return "time,key,x,n,late,w\n" + "".join(lines)


@pytest.fixture(scope="module")
def parts() -> list[str]:
    header, *lines = trades(12_000).splitlines(keepends=True)
    return [header + "".join(lines[a:b]) for a, b in [*CUTS, (0, 12_000)]]


COLUMNS = ("--column", "x", "--column", "n", "--column", "late")


@pytest.mark.parametrize("by", [(), ("--by", "key")])
@pytest.mark.parametrize(
    "command",
    [
        ("scan", "sum", "--skip-nan"),
        ("scan", "max", "--skip-nan", "--indices", "-"),
        ("scan", "ewma", "--alpha", 0.1, "--append"),
        ("scan", "recurrence", "--coefficient", "w", "--skip-nan"),
        ("rolling", "sum", "--window", 5, "--min-periods", 2, "--append"),
    ],
)
def test_a_table_in_parts(
    cli: Cli, parts: list[str], command: tuple[object, ...], by: tuple[str, ...]
) -> None:
    def rows(text: str, *state: str) -> list[str]:
        return cli.text(*command, "-", *by, *COLUMNS, *state, stdin=text).splitlines()[1:]

    found = [row for part in parts[:-1] for row in rows(part, *STATE)]
    expected = rows(parts[-1])
    assert found[9000:] == expected[9000:]
    # Until its first decimal, `late` has exact sums, which one run would round.
    if command[:2] != ("scan", "sum"):
        assert found == expected


@pytest.mark.parametrize(
    "command",
    [
        ("scan", "sum", "--skip-nan", "--by", "key", "--totals", "-"),
        ("histogram", "--range", -3, 3, "--weights", "w"),
        ("histogram", "--range", -3, 3, "--weights", "w", "--by", "key", "--json"),
        ("histogram", "--range", -3, 3, "--bins", 3, "--weights", "w", "--joint"),
    ],
)
def test_a_tables_totals_are_of_all_parts(
    cli: Cli, parts: list[str], command: tuple[object, ...]
) -> None:
    outcomes = [cli.run(*command, "-", *COLUMNS, *STATE, stdin=p.encode()) for p in parts[:-1]]
    assert [outcome.code for outcome in outcomes] == [0] * len(CUTS), outcomes
    assert outcomes[-1] == cli.run(*command, "-", *COLUMNS, stdin=parts[-1].encode())


def test_a_column_changes_its_type(cli: Cli) -> None:
    def scan(cell: str, *flags: str) -> tuple[str, str]:
        outcome = cli.run("scan", "sum", "-", *STATE, *flags, stdin=f"k,x\na,{cell}\n".encode())
        return outcome.out.removeprefix("k,x\na,"), outcome.err

    assert scan("1") == ("1\n", "")
    assert "pass --dtype f64" in scan(str(2**63))[1]
    out, err = scan("0.5")
    assert out == "1.5\n"
    assert "f64 from here on" in err
    assert scan("2") == ("3.5\n", "")
    assert scan("", "--column", "x")[0] == "nan\n"
    assert "are rounded" in scan(str(2**53 + 1))[1]

    Path("s.state").unlink()
    assert scan(str(2**63)) == (f"{2**63}\n", "")
    assert scan("1") == (f"{2**63 + 1}\n", "")
    assert "do not fit u64" in scan("-1")[1]
    assert float(scan("-1", "--dtype", "f64")[0]) == 2.0**63

    Path("s.state").unlink()
    assert scan("1", "--dtype", "i32") == ("1\n", "")
    assert "start a new state" in scan("0.5", "--dtype", "i32")[1]


def test_columns_go_by_their_names(cpu: Cli) -> None:
    def scan(text: str, *flags: str) -> str:
        return cpu.text("scan", "sum", "-", "--skip-nan", *STATE, *flags, stdin=text)

    assert scan("day,a,b\n") == "day,a,b\n"
    assert scan("day,a,b\nMon,1,10\n") == "day,a,b\nMon,1,10\n"
    assert scan("day,a,b\n") == "day,a,b\n"
    assert scan("b,a,note\n20,2,x\n", "--append") == "b,b_sum,a,a_sum,note\n20,30,2,3,x\n"
    assert scan("day,a,b\nWed,,05\n") == "day,a,b\nWed,3.0,35\n"


def test_a_plot_shows_this_parts_groups(cpu: Cli) -> None:
    for key in ("old", "new"):
        flags = ("--by", "k", "--plot", "-", *STATE)
        svg = cpu.text("scan", "sum", "-", *flags, stdin=f"k,x\n{key},1\nboth,2\n")
    assert "k new" in svg
    assert "k old" not in svg


@pytest.mark.parametrize(
    ("command", "text", "complaint"),
    [
        ("scan sum --by k", "k,a,c\nx,1,2\n", 'this run lacks "b"; the state lacks "c"'),
        ("scan sum --by k", "k,a,b,\x1b\nx,1,2,3\n", r'the state lacks "\x1b"'),
        ("scan sum --by k", "k,a,b\nx,1,many\n", '"many" is not a number'),
        ("scan sum --by k", f"k,a,b\nx,1,{2**63 - 1}\n", 'column "b": the sum does not fit'),
        ("scan sum", "k,a,b\nx,1,2\n", 'for --by it has "k", but this run has none'),
        ("scan max --by k", "k,a,b\nx,1,2\n", "it has op=sum, but this call has op=max"),
        ("scan ewma --alpha 1 --by k", "k,a,b\nx,1,2\n", "it has op=sum"),
        ("rolling sum --window 2 --by k", "k,a,b\nx,1,2\n", "it has command=scan"),
        ("scan sum --input-dtype u8", "\1", "the state of a table, but standard input holds an"),
        ("scan sum --by k -o s.state", "k,a,b\nx,1,2\n", "two results would go to s.state"),
        ("scan sum --by k --totals /dev/full -o out.csv", "k,a,b\nx,1,2\n", "No space left"),
    ],
)
def test_a_failed_run_leaves_the_state(cpu: Cli, command: str, text: str, complaint: str) -> None:
    cpu.text("scan", "sum", "-", "--by", "k", *STATE, stdin="k,a,b\nx,1,2\n")
    before = saved()
    assert complaint in cpu.refusal(*command.split(), "-", *STATE, stdin=text.encode())
    assert saved() == before
    assert files() == ["s.state"]


def test_what_cannot_go_on_is_refused(cpu: Cli) -> None:
    Path("x.csv").write_text("a,b,v,w\n1,2,3,4\n")
    bins = ("--unit-bins", 4, *STATE)
    assert "needs --axis 0" in cpu.refusal("scan", "sum", "x.csv", "--axis", 1, *STATE)
    assert "--per-row" in cpu.refusal("histogram", "x.csv", "--per-row", *bins)
    assert "would destroy" in cpu.refusal("scan", "sum", "x.csv", "-o", "x.csv", *STATE)
    assert "reverse" in cpu.refusal("scan", "max", "x.csv", "--reverse", "--indices", "-", *STATE)
    outcome = cpu.run("histogram", "x.csv", *STATE)
    assert outcome.code == 2
    assert "needs --range" in outcome.err

    os.mkfifo("pipe")
    Path("link").symlink_to("nothing")
    for path in ("-", ".", "pipe"):
        assert "needs a regular file" in cpu.refusal("scan", "sum", "x.csv", "--state", path)
    for path in ("absent/s.state", "link"):
        assert "No such file" in cpu.refusal("scan", "sum", "x.csv", "--state", path)
    assert files() == ["link", "pipe", "x.csv"]

    joint = ("histogram", "x.csv", "--joint", *bins, "--weights")
    cpu.text(*joint, "w", "--column", "a", "--column", "b")
    assert '"a", "b", but this run has "b", "a"' in cpu.refusal(
        *joint, "w", "--column", "b", "--column", "a"
    )
    assert '"w", but this run has "v"' in cpu.refusal(*joint, "v", "--column", "a", "--column", "b")


def sealed(index: bytes, states: bytes) -> bytes:
    """A table's state, from docs/state-format.md."""
    header = f"command=scan\nindex={len(index)}\nkind=command\n".encode()
    data = b"UPSWEEP\n" + struct.pack("<IIQ", 1, len(header), len(index + states))
    data += struct.pack("<I", zlib.crc32(data)) + header + index + states
    return data + struct.pack("<I", zlib.crc32(data))


def test_a_damaged_state_is_refused(cpu: Cli) -> None:
    Path("x.csv").write_text("k,x\na,1\nb,2\n")
    command = ("scan", "sum", "x.csv", "--by", "k", "--totals", "-", *STATE)
    cpu.text(*command)
    good = saved()
    start, end = good.index(b"{"), good.index(b"UPSWEEP", 1)
    index, states = json.loads(good[start:end]), good[end:-4]
    assert sealed(good[start:end], states) == good

    def forged(**fields: object) -> bytes:
        return sealed(json.dumps(index | fields).encode(), states)

    (column,) = index["columns"]
    for data, complaint in [
        (b"", "s.state: it is truncated"),
        (good[:-1], "s.state: it is truncated"),
        (good + b"\n", "1 bytes follow"),
        (good.replace(b'"b"', b'"c"'), "checksum"),
        (b"k,x\n", "no state of Upsweep"),
        (sealed(b"[" * 200_000 + b"]" * 200_000, b""), "altered"),
        (sealed(b"{", b""), "altered"),
        (forged(keys=[["a"], []]), "altered"),
        (forged(keys=[["a"], ["b"], ["c"]]), "lacks a group"),
        (forged(by=1), "altered"),
        (forged(columns=[]), "altered"),
        (forged(columns=[column | {"floats": -1}]), "altered"),
        (forged(columns=[column | {"floats": 2**64 - 1}]), "altered"),
    ]:
        Path("s.state").write_bytes(data)
        assert complaint in cpu.refusal(*command), data[:200]
        assert saved() == data


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        ("scan", "scan sum --by k --totals -", "k,n,x\nb,13.5,3.5\nc,4.0,1.0\né,2.0,0.25\n"),
        (
            "integers",
            "scan sum --column x",
            "k,n,x\nb,0.5,9007199254740995\nc,4,9007199254740996\n",
        ),
        ("rolling", "rolling sum --window 2 --by k", "k,n,x\nb,3.5,3.0\nc,nan,nan\n"),
        (
            "histogram",
            "histogram --range 0 2 --bins 1 --column x --weights n --by k",
            "k,low,high,count,weight\nb,0.0,2.0,3,13.5\nc,0.0,2.0,1,4.0\né,0.0,2.0,1,2.0\n",
        ),
        (
            "joint",
            "histogram --range 0 16 --bins 1 --joint",
            "n_low,n_high,x_low,x_high,count\n0.0,16.0,0.0,16.0,5\n",
        ),
    ],
)
def test_states_of_version_1_open_for_good(
    cli: Cli, name: str, command: str, expected: str
) -> None:
    """Each is of k,n,x = é,2,0.25; b,10,0.5; b,3,1. But `integers` is of x = 2^53 + 1."""
    stored = ROOT / "tests/states/v1"
    if not stored.exists():
        pytest.skip("the stored states are not beside the tests")
    shutil.copyfile(stored / f"command-{name}.state", "s.state")
    assert cli.text(*command.split(), "-", *STATE, stdin="k,n,x\nb,0.5,2\nc,4,1\n") == expected


@contextlib.contextmanager
def started(cli: Cli, *arguments: str, **variables: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [program("upsweep"), *arguments, "--server", cli.address, "--device", cli.device]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment(variables), bufsize=0
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def exchange(
    process: subprocess.Popen[bytes], sent: bytes, expected: bytes, screen: int | None = None
) -> None:
    assert process.stdin is not None
    if screen is None:
        assert process.stdout is not None
        screen = process.stdout.fileno()
    process.stdin.write(sent)
    text = b""
    while not text.endswith(expected):
        assert select.select([screen], [], [], TIMEOUT_SECONDS)[0], f"only {text!r} came"
        more = os.read(screen, 4096)
        assert more, f"it ended after {text!r}"
        text += more


RAW = ("scan", "sum", "-", "--input-dtype", "u16")


def test_a_slow_pipe_gets_its_results_before_it_sends_more(cli: Cli) -> None:
    with started(cli, *RAW, *STATE) as process:
        exchange(process, b"\1\0", b"1\n")
        exchange(process, b"\2\0\3\0\4", b"3\n6\n")
        exchange(process, b"\0", b"10\n")
        assert process.communicate(timeout=TIMEOUT_SECONDS) == (b"", b"")
    with started(cli, *RAW, *STATE, "--json") as process:
        exchange(process, b"\x93\0", b'{"dtype":"u64","values":[157')
        assert process.communicate(b"\1\0", TIMEOUT_SECONDS) == (b',158],"shape":[2]}\n', b"")


def test_a_terminal_gets_them_too(cpu: Cli) -> None:
    with on_terminal(cpu, *RAW) as (process, screen):
        exchange(process, b"\1\0", b"1\r\n", screen)
        exchange(process, b"\2\0", b"3\r\n", screen)


def test_two_runs_at_once_lose_nothing_silently(cpu: Cli) -> None:
    # Neither finds a state, and the one that ends last fails.
    with started(cpu, *RAW, *STATE, "--totals", "late.csv") as process:
        exchange(process, b"\1\0", b"1\n")
        assert cpu.text(*RAW, *STATE, stdin="\5\0") == "5\n"
        assert b"another run has made it" in process.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert process.returncode == 1
    assert files() == ["s.state"]

    with started(cpu, *RAW, *STATE) as process:
        exchange(process, b"\1\0", b"6\n")
        assert "another run is using it" in cpu.refusal(*RAW, *STATE, stdin=b"\7\0")
    # That one was killed.
    assert cpu.text(*RAW, *STATE, stdin="\2\0") == "7\n"


def test_a_kill_leaves_the_old_state_or_the_new_one_after_its_output(cpu: Cli) -> None:
    x = np.random.default_rng(5).integers(0, 9, (4, 20_000))
    np.save("x.npy", x)
    command = ("scan", "sum", "x.npy", "--axis", "0", "-o", "out.npy", *STATE)
    cpu.text(*command)
    old = saved()
    begun = time.monotonic()
    cpu.text(*command)
    # This only spreads the kills over a run.
    length = time.monotonic() - begun
    new = saved()
    for moment in [*np.linspace(0, 1.2 * length, 40), "out.npy"]:
        Path("s.state").write_bytes(old)
        Path("out.npy").unlink(missing_ok=True)
        # A kill during LeakSanitizer's check at exit would leave a report of the lost threads.
        with started(cpu, *command, LSAN_OPTIONS="detect_leaks=0") as process:
            if isinstance(moment, str):
                while process.poll() is None and not Path(moment).exists():
                    pass
            else:
                time.sleep(moment)
        assert saved() in (old, new)
        if saved() == old:
            cpu.text(*command)
        assert_same(np.load("out.npy"), x.sum(0) + x.cumsum(0))
        assert saved() == new


def test_a_header_may_change_its_letter_case(cli: Cli) -> None:
    command = ("scan", "sum", "-", "--by", "shop", *STATE)
    cli.run(*command, stdin=b"shop,unit count\na,1\nb,2\n")
    today = cli.run(*command, stdin=b"SHOP,Unit_Count\nb,010\n")
    assert today.out.split() == ["SHOP,Unit_Count", "b,12"], today.err


def test_a_part_without_rows_does_not_lose_init(cli: Cli) -> None:
    command = ("scan", "sum", "-", *STATE)
    cli.run(*command, "--init", 5, stdin=b"v\n")
    refused = cli.run(*command, stdin=b"v\n1\n")
    assert refused.code == 1 and "pass --init again" in refused.err
    assert cli.run(*command, "--init", 5, stdin=b"v\n1\n").out.split() == ["v", "6"]
    assert cli.run(*command, stdin=b"v\n1\n").out.split() == ["v", "7"]
