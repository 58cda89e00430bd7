"""One server for most tests, whose small limits make modest arrays stream and wrap around rings."""

import os

import pytest
from programs import start_server
from support import SMALL_LIMITS

import upsweep


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_outside():
    for name in list(os.environ):
        if name.startswith(("UPSWEEP_TLS_", "UPSWEEP_TOKEN", "UPSWEEP_SERVER")):
            del os.environ[name]


@pytest.fixture(scope="session")
def server():
    with start_server(*SMALL_LIMITS) as started:
        yield started


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request, server):
    with upsweep.connect(server.address) as client:
        if not any(each.name.startswith(request.param) for each in client.info().devices):
            pytest.skip("the server has no GPU")
    return request.param


@pytest.fixture
def client(server, device):
    with upsweep.connect(server.address, device=device, timeout=60) as connected:
        yield connected


@pytest.fixture(params=["auto", "streamed", "shared"])
def carrier(request, server, device):
    """A client for each transport in turn."""
    options = {"device": device, "transport": request.param, "connections": 3, "timeout": 60}
    with upsweep.connect(server.address, **options) as connected:
        yield connected
