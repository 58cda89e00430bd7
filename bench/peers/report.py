"""Rows of times as Markdown tables and a chart."""

import itertools
from pathlib import Path

from peers.timing import Row

PEERS = ("CUB", "CUB, run to run", "PyTorch", "CuPy", "JAX", "accelerated-scan", "fla", "NumPy")
CHARTED = {
    "sum float32": "sum",
    "max float32": "max with indices",
    "logsumexp float32": "logsumexp",
}
PREFACE = """\
# The kernels beside other libraries

Written by `bench/compare.py`. [Kernel performance](../../docs/kernel-performance.md) has the
hardware, the method and a summary.

- Times are in ms. `~` marks a peer that was timed on a sixteenth of the axis, and multiplied by 16.
- Inputs on the GPU are 1 GiB, but for the odd sizes, the linear RNNs and the small ones.
- The CPU's inputs are 2^24 f32, and its peers use one thread.
- max returns indices, and the recurrence has a tensor of coefficients. JAX does both with
  `associative_scan`, and its indices are 32-bit.
- "CUB, run to run" is CUB's mode that gives the same bits on each run. For ragged sums CUB scans
  by key, and making the keys is not timed.
- Weights go with 2^27 f32 samples. PyTorch's `bincount` is given their bins, and its sums
  are not exact.
"""


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:,.0f}"


def cells(row: Row) -> dict[str, str]:
    found = {"": row.name, "Upsweep, ms": milliseconds(row.seconds)}
    if row.copy_seconds is not None:
        found["Of copy"] = f"{row.copy_seconds / row.seconds:.2f}"
    for peer in PEERS:
        if peer in row.peers:
            found[peer] = "~" * (peer in row.scaled) + milliseconds(row.peers[peer])
    if row.peers:
        found["Against the fastest"] = f"{min(row.peers.values()) / row.seconds:.2f} x"
    return found


def progress(row: Row) -> str:
    return f"{row.table}: " + " | ".join(cells(row).values())


def tables(rows: list[Row]) -> str:
    order = ("", "Upsweep, ms", "Of copy", *PEERS, "Against the fastest")
    lines = [PREFACE]
    for table, members in itertools.groupby(rows, lambda row: row.table):
        body = [cells(row) for row in members]
        columns = [column for column in order if any(column in row for row in body)]
        lines += [f"## {table}", "", f"| {' | '.join(columns)} |"]
        lines += ["|---|" + "---:|" * (len(columns) - 1)]
        lines += [f"| {' | '.join(row.get(c, '') for c in columns)} |" for row in body] + [""]
    return "\n".join(lines)


def chart(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(CHARTED), figsize=(11, 4.2), sharey=True, layout="tight")
    for panel, (table, title) in zip(panels, CHARTED.items(), strict=True):
        shown = [(row, row.copy_seconds or 0) for row in rows if row.table == table and row.peers]
        places = range(len(shown))
        ours = [copy / row.seconds for row, copy in shown]
        best = [copy / min(row.peers.values()) for row, copy in shown]
        panel.barh([p - 0.2 for p in places], ours, 0.4, color="#1f6feb", label="Upsweep")
        panel.barh([p + 0.2 for p in places], best, 0.4, color="#9aa4b2", label="fastest peer")
        panel.set_yticks(list(places), [row.name for row, _ in shown])
        panel.set(title=title, xlim=(0, 1), xlabel="speed / device copy")
    panels[0].invert_yaxis()
    panels[-1].legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})
