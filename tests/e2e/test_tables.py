"""`upsweep scan` on CSV. tests/client covers the ways in which such a file can be spelled."""

from pathlib import Path

import numpy as np
from programs import Cli, assert_same

TABLE = "day,a,b\nMon,1,0.5\nTue,2,1.5\nWed,3,0.25\n"


def test_columns_keep_their_types_and_text_passes_through(cli: Cli) -> None:
    table = 'id,x,note\n9007199254740993,0.5,"a, ""b"""\n2,,Grüße\n'
    assert cli.text("scan", "sum", "-", stdin=table) == (
        'id,x,note\n9007199254740993,0.5,"a, ""b"""\n9007199254740995,nan,Grüße\n'
    )
    assert "would round" in cli.refusal("scan", "sum", "-", "-o", "out.npy", stdin=table.encode())


def test_a_spreadsheets_export(cpu: Cli) -> None:
    Path("EXPORT.CSV").write_bytes(b"\xef\xbb\xbfRain;\r\n;\r\nDAY;MM\r\nMon;1,5\r\nTue;2\r\n;\r\n")
    assert cpu.text("scan", "sum", "EXPORT.CSV", "--column", "mm") == "DAY,MM\nMon,1.5\nTue,3.5\n"


def test_flags_settle_the_format(cpu: Cli) -> None:
    flags = ("--skip-lines", 1, "--header", "yes", "--separator", "tab", "--decimal", "comma")
    table = "7\t8\n2019\t2020\n1.000\t2,5\n"
    assert cpu.text("scan", "sum", "-", *flags, stdin=table) == "2019,2020\n1000,2.5\n"


def test_a_table_as_an_array(cpu: Cli) -> None:
    assert_same(cpu.array("scan", "sum", "-", stdin=TABLE), [[1, 0.5], [3, 2], [6, 2.25]])
    assert_same(cpu.array("scan", "sum", "--column", "a", "-", stdin=TABLE), [1, 3, 6])
    swapped = cpu.array("scan", "min", "-", "--column", "b", "--column", "a", stdin=TABLE)
    assert_same(swapped, [[0.5, 1], [0.5, 1], [0.25, 1]])


def test_labels_follow_the_initial_rows(cpu: Cli) -> None:
    offsets = np.array([0, 2, 3])
    command = ("scan", "sum", "-", "--column", "a", "--include-initial", "--offsets", offsets)
    assert cpu.text(*command, stdin=TABLE) == "day,a\n,0\nMon,1\nTue,3\n,0\nWed,3\n"
    assert cpu.text(*command, "--reverse", stdin=TABLE) == "day,a\nMon,3\nTue,2\n,0\nWed,3\n,0\n"


def test_indices_and_totals(cpu: Cli) -> None:
    cpu.text("scan", "max", "-", "--indices", "at.csv", "--totals", "peak.csv", stdin=TABLE)
    assert Path("at.csv").read_text() == "day,a,b\nMon,0,0\nTue,1,1\nWed,2,1\n"
    assert Path("peak.csv").read_text() == "a,b\n3,1.5\n"


def test_along_the_rows(cpu: Cli) -> None:
    command = ("scan", "sum", "-", "--axis", 1, "--include-initial", "--totals", "totals.csv")
    assert cpu.text(*command, stdin=TABLE).startswith("day,initial,a,b\nMon,0.0,1.0,1.5\n")
    assert Path("totals.csv").read_text() == "day,total\nMon,1.5\nTue,3.5\nWed,3.25\n"
    assert "--axis 2" in cpu.refusal("scan", "sum", "-", "--axis", 2, stdin=TABLE.encode())


def test_coefficients_for_all_columns_or_for_each(cpu: Cli) -> None:
    command = ("scan", "recurrence", "-", "--coefficient", "a.csv")
    Path("a.csv").write_text("keep\n0\n1\n0\n")
    assert_same(cpu.array(*command, stdin=TABLE), [[1, 0.5], [3, 2], [3, 0.25]])
    Path("a.csv").write_text("1,0\n")
    assert_same(cpu.array(*command, stdin=TABLE), [[1, 0.5], [3, 1.5], [6, 0.25]])
    Path("a.csv").write_text("1,0,1\n")
    assert "one column" in cpu.refusal(*command, stdin=TABLE.encode())


def test_a_doubtful_first_row_of_coefficients(cpu: Cli) -> None:
    command = ("scan", "recurrence", "-", "--coefficient", "a.csv")
    Path("a.csv").write_text("2000\n2\n")
    assert "start this file with one line of words" in cpu.refusal(*command, stdin=b"1\n1\n")
    Path("a.csv").write_text("a\n2000\n2\n")
    assert cpu.text(*command, stdin="1\n1\n") == "1.0\n3.0\n"


def test_a_header_alone(cpu: Cli) -> None:
    assert cpu.text("scan", "sum", "-", stdin="a,b\n") == "a,b\n"


def test_errors_name_the_place(cpu: Cli) -> None:
    Path("typo.csv").write_text("a,b\n1,2\n3,four\n")
    assert 'typo.csv: line 3, column "b": "four"' in cpu.refusal("scan", "sum", "typo.csv")
    Path("large.csv").write_text(f"a,b\n1,{2**62}\n1,{2**62}\n")
    assert 'column "b"' in cpu.refusal("scan", "sum", "large.csv")
    Path("wide.csv").write_text("a,b\n1,2\n", encoding="utf-16")
    assert "UTF-8" in cpu.refusal("scan", "sum", "wide.csv")
