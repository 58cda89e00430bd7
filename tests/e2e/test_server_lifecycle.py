"""Probes, and how the server stops: on a signal, and when a device fails."""

import json
import signal
import socket
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from operating import CPU, SCAN, call, eventually, get, metric, reply
from programs import ANY_PORT, TIMEOUT_SECONDS, Server, environment, find, start_server

GPU_SCAN = SCAN | {"device": "DEVICE_GPU"}
VALUES = np.arange(6, dtype="<i8")


def send(client: subprocess.Popen[str], message: object) -> None:
    client.stdin.write(json.dumps(message) + "\n")
    client.stdin.flush()


@contextmanager
def open_transfer(grpcurl: str, server: Server) -> Iterator[subprocess.Popen[str]]:
    """A sum of VALUES that is in flight, as its input has not been sent."""
    scan = {
        "op": "OPERATOR_SUM",
        "input": {"dtype": "DTYPE_I64", "shape": [len(VALUES)], "streamed": {}},
    }
    command = [grpcurl, "-plaintext", "-d", "@", server.address, "upsweep.v1.Upsweep/Transfer"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, env=environment(), **pipes) as client:
        try:
            send(client, {"open": {"steps": [{"scan": scan}]}})
            eventually(lambda: metric(server, "upsweep_limit_used", limit="max_streams") == 1)
            yield client
        finally:
            client.kill()


def test_probes(server: Server) -> None:
    assert get(server.metrics, "/livez")[0] == 200
    assert get(server.metrics, "/readyz")[0] == 200
    assert get(server.metrics, "/other")[0] == 404


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_a_clean_exit(number: signal.Signals) -> None:
    with start_server() as server:
        server.process.send_signal(number)
        assert server.process.wait(TIMEOUT_SECONDS) == 0
        assert f"stopping on {number.name}" in server.log.read_text()


def test_it_serves_through_the_drain_delay_but_is_not_ready(grpcurl: str) -> None:
    with start_server(*CPU, "--drain-delay", "1h") as server:
        server.process.terminate()
        eventually(lambda: get(server.metrics, "/readyz")[0] == 503)
        health = (grpcurl, server.address, "grpc.health.v1.Health/Check", {})
        eventually(lambda: reply(call(*health)) == {"status": "NOT_SERVING"})
        server.process.terminate()
        assert reply(call(grpcurl, server.address, "Scan", SCAN))["output"]["values"] == [1, 3, 6]
        assert get(server.metrics, "/livez")[0] == 200
        assert metric(server, "upsweep_ready") == 0

        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(TIMEOUT_SECONDS) == 3


def test_a_call_in_flight_finishes_and_new_ones_are_refused(grpcurl: str) -> None:
    with start_server(*CPU) as server, open_transfer(grpcurl, server) as client:
        server.process.terminate()
        eventually(lambda: call(grpcurl, server.address, "Scan", SCAN, "-connect-timeout", 1).code)
        assert get(server.metrics, "/livez")[0] == 200

        send(client, {"chunk": {}, "data": b64encode(VALUES.tobytes()).decode()})
        out, err = client.communicate(timeout=TIMEOUT_SECONDS)
        assert client.returncode == 0, err
        done = json.loads(out[out.rindex("\n{") :])["done"]
        assert b64decode(done["steps"][0]["scan"]["output"]["data"]) == VALUES.cumsum().tobytes()
        assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_a_call_that_outlasts_the_grace_period_is_an_error(grpcurl: str) -> None:
    with (
        start_server(*CPU, "--grace-period", "200ms") as server,
        open_transfer(grpcurl, server) as client,
    ):
        server.process.terminate()
        assert server.process.wait(TIMEOUT_SECONDS) == 0
        assert '"done"' not in client.communicate(timeout=TIMEOUT_SECONDS)[0]
        assert client.returncode != 0


@pytest.fixture
def faulty() -> str:
    """A server whose pretended GPU is made slow, hung or failed by files of those names."""
    return find("upsweep-faulty-server") or pytest.skip("upsweep-faulty-server was not built")


def test_it_is_alive_but_not_ready_while_devices_open(faulty: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def is_alive() -> bool:
        with suppress(ConnectionRefusedError):
            return get(address, "/livez")[0] == 200
        return False

    Path("slow").touch()
    command = [faulty, "--listen", ANY_PORT, "--metrics-listen", address]
    with subprocess.Popen(command, env=environment()) as process:
        try:
            eventually(is_alive)
            assert get(address, "/readyz")[0] == 503
            assert "\nupsweep_ready 0" in get(address, "/metrics")[1]
            Path("slow").unlink()
            eventually(lambda: get(address, "/readyz")[0] == 200)
        finally:
            process.kill()


def test_a_failed_device_turns_readiness_off_while_the_cpu_serves(faulty, grpcurl) -> None:
    with start_server("--drain-delay", "1h", name=faulty) as server:
        reply(call(grpcurl, server.address, "Scan", GPU_SCAN))
        Path("fail").touch()
        assert "Code: Unavailable" in call(grpcurl, server.address, "Scan", GPU_SCAN).err
        assert get(server.metrics, "/readyz")[0] == 503
        assert metric(server, "upsweep_device_healthy", device="gpu0") == 0
        health = (grpcurl, server.address, "grpc.health.v1.Health/Check", {})
        eventually(lambda: reply(call(*health)) == {"status": "NOT_SERVING"})
        assert reply(call(grpcurl, server.address, "Scan", SCAN))["execution"]["device"] == "cpu"


@pytest.mark.parametrize("stuck", [False, True])
def test_after_a_device_fails_it_exits_even_if_a_thread_is_stuck(faulty, grpcurl, stuck) -> None:
    with start_server("--grace-period", "100ms", name=faulty) as server:
        if stuck:
            Path("hang").touch()
            while Path("hang").exists():
                call(grpcurl, server.address, "Scan", GPU_SCAN, "-max-time", 1)
        Path("fail").touch()
        call(grpcurl, server.address, "Scan", GPU_SCAN)
        assert server.process.wait(TIMEOUT_SECONDS) == 3
        assert "it fell off the bus" in server.log.read_text()
