"""Finds and runs the programs of install-tools.sh."""

import os
import shutil
import time
from collections.abc import Callable
from typing import TypeVar

import pytest
from programs import ROOT, TIMEOUT_SECONDS, Outcome

TOOLS = ROOT / "build-deploy/tools"
CHART = ROOT / "deploy/helm"

T = TypeVar("T")


def tool(name: str) -> str:
    if found := shutil.which(name, path=TOOLS / "bin"):
        return found
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"for {name}, run tests/deploy/install-tools.sh")


def output(outcome: Outcome) -> str:
    assert outcome.code == 0, outcome.out + outcome.err
    return outcome.out


def wait_for(find: Callable[[], T], explain: Callable[[], object] = str) -> T:
    """Returns the first true value."""
    deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.25)
    return found
