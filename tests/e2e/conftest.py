"""One server for the whole run, and a fresh working directory for each test."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from programs import Cli, Server, start_server


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    with start_server() as started:
        yield started


@pytest.fixture(scope="session")
def cpu(server: Server) -> Cli:
    return Cli(server.address, "cpu")


@pytest.fixture(scope="session")
def gpu(server: Server, cpu: Cli) -> Cli:
    if "\n  gpu" not in cpu.text("info"):
        pytest.skip("the server has no GPU")
    return Cli(server.address, "gpu")


@pytest.fixture(params=["cpu", "gpu"])
def cli(request: pytest.FixtureRequest) -> Cli:
    """The command on each device in turn."""
    bound: Cli = request.getfixturevalue(request.param)
    return bound


@pytest.fixture(scope="session")
def grpcurl() -> str:
    return shutil.which("grpcurl") or pytest.skip("grpcurl is not on PATH")
