"""What the reliability programs share: their flags, their verdicts, and a server's holdings."""

import argparse
import shlex
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from rig import Failure, Json, Load, MemoryWatch, Server

__all__ = ["Failure", "Json", "Load", "MemoryWatch", "Server"]

OPERATORS = "sum,prod,min,max,logsumexp,recurrence,ewma,histogram"
# Past which a step that should be quick counts as stuck.
PATIENCE_SECONDS = 120
HELD = (
    "upsweep_limit_used",
    "upsweep_queue_depth",
    "upsweep_resident_bytes",
    "upsweep_resident_tensors",
    "upsweep_device_pool_bytes",
)


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument(
        "--server-flags", type=shlex.split, default=[], help="as in --server-flags='--name value'"
    )
    return parser


def holdings(server):
    """Every gauge of what the server holds for its clients, and its open descriptors."""
    metrics = server.metrics()
    held = {name: value for name, value in metrics.items() if name.startswith(HELD)}
    if not held:
        raise Failure("the server exports none of the gauges")
    return held | {"descriptors": metrics["process_open_fds"]}


def wait_until(condition, seconds=PATIENCE_SECONDS):
    """Whether it came to hold in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Claims:
    """Prints each claim with its figures. One that fails does not stop the program."""

    def __init__(self):
        self.exit_code = 0

    def check(self, holds, text):
        print("ok    " if holds else "FAILED", text, flush=True)
        if not holds:
            self.exit_code = 1

    def note(self, text):
        print("      ", text, flush=True)

    def right(self, name, total, allowed=()):
        """A wrong reply has already failed the load itself."""
        self.check(
            total["checked"] == total["ok"] > 0,
            f"{name}: {total['checked']:,} of {total['ok']:,} replies checked, none wrong",
        )
        unexpected = {
            code: (count, total["first_messages"][code])
            for code, count in total["errors"].items()
            if code not in allowed
        }
        but = f" but {' and '.join(allowed)}" if allowed else ""
        self.check(not unexpected, f"{name}: no error{but} {unexpected or ''}".strip())

    def back_to(self, before, server, after):
        def changed():
            now = holdings(server)
            return {k: (before.get(k, 0), v) for k, v in now.items() if v != before.get(k, 0)}

        settled = wait_until(lambda: not changed(), 30)
        self.check(
            settled,
            f"after {after}, {len(before) - 1} gauges and {before['descriptors']:.0f} descriptors "
            f"are as they began {'' if settled else changed()}".strip(),
        )

    def stops(self, server):
        server.process.terminate()
        code = server.process.wait(PATIENCE_SECONDS)
        log = server.log()[-2000:] if code else ""
        self.check(code == 0, f"on SIGTERM the server exits with {code} {log}".strip())
