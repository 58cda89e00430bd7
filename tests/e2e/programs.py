"""Runs the programs under test, which are in $UPSWEEP_BIN_DIR or else on PATH."""

import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pytest

Array = npt.NDArray[Any]

# The checkout, or an unpacked bundle.
ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 60
ANY_PORT = "127.0.0.1:0"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}

_BIN_DIR = os.environ.get("UPSWEEP_BIN_DIR")
_SEARCH_PATH = str(Path(_BIN_DIR).resolve()) if _BIN_DIR else None


def find(name: str) -> str | None:
    return shutil.which(name, path=_SEARCH_PATH)


def program(name: str) -> str:
    return find(name) or pytest.fail(f"{name} was not found; set UPSWEEP_BIN_DIR")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The user's environment, less anything that would send a test's calls elsewhere."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name == "UPSWEEP_BIN_DIR"
        or not (name.startswith("UPSWEEP_") or name.lower().endswith("_proxy"))
    }
    return kept | dict(extra or {})


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


def run(*command: object, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> Outcome:
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env=environment(env),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    addresses: list[str]
    metrics: str
    log: Path

    @property
    def address(self) -> str:
        return self.addresses[0]


@contextmanager
def start_server(
    *flags: object,
    listen: str = ANY_PORT,
    env: Mapping[str, str] | None = None,
    name: str = "upsweep-server",
) -> Iterator[Server]:
    command = [program(name), "--listen", listen, "--metrics-listen", ANY_PORT]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            command + [str(flag) for flag in flags],
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment(env),
            bufsize=0,
        ) as process,
    ):
        assert process.stdout is not None
        try:
            addresses = []
            while True:
                assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0], "it is silent"
                line = process.stdout.readline().decode().strip()
                if not line.startswith("listening on "):
                    break
                addresses.append(line.removeprefix("listening on "))
            assert line.startswith("metrics on "), Path(log.name).read_text()
            yield Server(process, addresses, line.removeprefix("metrics on "), Path(log.name))
        finally:
            process.kill()


@dataclass(frozen=True)
class Cli:
    """`upsweep`, bound to a server and a device. An array among the arguments becomes a file."""

    address: str
    device: str = "auto"

    def run(self, *arguments: object, stdin: bytes = b"") -> Outcome:
        words = list(arguments)
        for position, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                words[position] = path = f"argument{position}.npy"
                np.save(path, argument)
        flags = ["--server", self.address, "--device", self.device]
        return run(program("upsweep"), *words, *flags, stdin=stdin)

    def text(self, *arguments: object, stdin: str = "") -> str:
        outcome = self.run(*arguments, stdin=stdin.encode())
        assert outcome.code == 0, outcome.err
        return outcome.out

    def array(self, *arguments: object, stdin: str = "") -> Array:
        assert self.text(*arguments, "-o", "result.npy", stdin=stdin) == ""
        result: Array = np.load("result.npy")
        return result

    def refusal(self, *arguments: object, stdin: bytes = b"") -> str:
        outcome = self.run(*arguments, stdin=stdin)
        assert (outcome.code, outcome.out) == (1, ""), outcome.err
        return outcome.err


def assert_same(actual: Array, expected: object) -> None:
    """Equal in type, shape and values."""
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)
