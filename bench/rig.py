"""Runs servers and `upsweep load` on loopback, and watches them from outside.

The programs are in $UPSWEEP_BIN_DIR, or else in build/bin.
"""

import json
import os
import select
import subprocess
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
BIN_DIR = Path(os.environ.get("UPSWEEP_BIN_DIR", ROOT / "build/bin")).resolve()
START_SECONDS = 60


class Failure(Exception):
    """A program, or a claim about one, failed."""


class Program:
    """A child process, which does not outlive its `with` block."""

    def __init__(self, name: str, *flags: object) -> None:
        self.name = name
        if not (BIN_DIR / name).exists():
            raise Failure(f"{name} is not in {BIN_DIR}")
        # The user's variables must not send calls elsewhere, nor change the server's limits.
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("UPSWEEP_") and not key.lower().endswith("_proxy")
        }
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (see close)
        self.process = subprocess.Popen(
            [str(word) for word in (BIN_DIR / name, *flags)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            bufsize=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self.process, self._log:
            self.process.kill()

    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.name} {what}: {self.log()[-2000:].strip()}")

    def running(self) -> bool:
        return self.process.poll() is None

    def output(self, timeout: float) -> str:
        """Waits for it to end well."""
        try:
            printed, _ = self.process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not end within {timeout:.0f} s") from None
        if self.process.returncode != 0:
            raise self.failure(f"exited with {self.process.returncode}")
        return printed.decode()

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Server(Program):
    def __init__(self, *flags: object, listen: str = "127.0.0.1:0") -> None:
        super().__init__(
            "upsweep-server", "--listen", listen, "--metrics-listen", "127.0.0.1:0", *flags
        )
        try:
            self.address = self._await_line("listening on ")
            self._metrics = self._await_line("metrics on ")
        except Failure:
            self.close()
            raise

    def _await_line(self, start: str) -> str:
        out = self.process.stdout
        assert out is not None
        while select.select([out], [], [], START_SECONDS)[0] and (line := out.readline().decode()):
            if line.startswith(start):
                return line.removeprefix(start).strip()
        raise self.failure("did not start")

    def metrics(self) -> dict[str, float]:
        """By the sample's name and labels, as they are printed."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._metrics}/metrics", timeout=START_SECONDS) as reply:
            lines = reply.read().decode().splitlines()
        samples = [line.rpartition(" ") for line in lines if line and not line.startswith("#")]
        return {name: float(value) for name, _, value in samples}

    def stop(self) -> None:
        self.process.terminate()
        self.output(START_SECONDS)


class Load(Program):
    """`upsweep load`. A keyword is a flag, and True one without a value."""

    def __init__(self, address: str, *flags: object, **named: object) -> None:
        words = [
            "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
            for name, value in named.items()
        ]
        common = ("--server", address, "--json", "-", "--log-progress")
        super().__init__("upsweep", "load", *common, *flags, *words)

    def await_measuring(self) -> None:
        """Returns once its warm-up is over."""
        deadline = time.monotonic() + START_SECONDS
        while " ok, " not in self.log():
            if not self.running() or time.monotonic() > deadline:
                raise self.failure("did not get past its warm-up")
            time.sleep(0.02)

    def runs(self, timeout: float) -> list[Json]:
        """Waits for it. A wrong reply is a failure."""
        runs: list[Json] = json.loads(self.output(timeout))["runs"]
        return runs

    def result(self, timeout: float) -> Json:
        return self.runs(timeout)[0]

    def stop(self) -> Json:
        if not self.running():
            raise self.failure("ended early")
        self.process.terminate()
        return self.result(START_SECONDS)


class MemoryWatch:
    """Samples a program's resident bytes during a `with` block. Not every kernel keeps a peak."""

    def __init__(self, program: Program) -> None:
        self.samples: list[int] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, args=[program])

    def _sample(self, program: Program) -> None:
        while not self._done.is_set():
            try:
                self.samples.append(program.resident_bytes())
            except (OSError, IndexError):
                return
            self._done.wait(0.01)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
