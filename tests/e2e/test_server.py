"""upsweep-server as an operator meets it: its addresses, devices, signals and metrics."""

import json
import re
import tempfile
import urllib.request
from pathlib import Path

import numpy as np
from programs import (
    ANY_PORT,
    NO_GPU,
    TIMEOUT_SECONDS,
    Cli,
    Outcome,
    Server,
    program,
    run,
    start_server,
)


def failed_start(listen: str = ANY_PORT, metrics: str = "off", devices: str = "cpu") -> Outcome:
    flags = ("--listen", listen, "--metrics-listen", metrics, "--devices", devices)
    outcome = run(program("upsweep-server"), *flags, env=NO_GPU)
    assert outcome.code > 0
    assert "listening on" not in outcome.out
    return outcome


def metric(server: Server, name: str, **labels: str) -> float:
    """The sum of the series that have these labels."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.metrics}/metrics", timeout=TIMEOUT_SECONDS) as reply:
        series = re.findall(rf"^{name}{{(.*)}} (\S+)$", reply.read().decode(), re.MULTILINE)
    wanted = {f'{key}="{value}"' for key, value in labels.items()}
    return sum(float(value) for present, value in series if wanted <= set(present.split(",")))


def test_the_default_addresses_are_loopback() -> None:
    usage = run(program("upsweep-server"), "--help").out
    assert "127.0.0.1:50051" in usage
    assert "127.0.0.1:9464" in usage


def test_a_taken_port_is_refused(server: Server) -> None:
    for address, error in [
        (server.address, failed_start(listen=server.address).err),
        (server.metrics, failed_start(metrics=server.metrics).err),
    ]:
        assert address in error
        assert "in use" in error


def test_a_socket_is_refused_while_live_and_reused_after_a_crash() -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        path = Path(directory, "socket")
        address = f"unix:{path}"
        with start_server("--devices", "cpu", "--listen", ANY_PORT, listen=address) as first:
            error = failed_start(listen=address).err
            assert str(path) in error
            assert "in use" in error
            assert len(first.addresses) == 2
            for each in first.addresses:
                assert Cli(each).run("info").code == 0
        with start_server("--devices", "cpu", listen=address):
            assert Cli(address).run("info").code == 0


def test_without_a_gpu_it_says_that_it_uses_the_cpu() -> None:
    with start_server(env=NO_GPU) as server:
        assert Cli(server.address).text("scan", "sum", "-", stdin="1\n2\n") == "1\n3\n"
        assert "CPU" in server.log.read_text()


def test_a_gpu_that_is_asked_for_and_missing_is_fatal() -> None:
    for devices in ("gpu", "0"):
        assert re.search("GPU|CUDA|NVIDIA driver", failed_start(devices=devices).err)


def test_sigterm_is_a_clean_exit() -> None:
    with start_server() as server:
        assert Cli(server.address).run("info").code == 0
        server.process.terminate()
        assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_metrics_count_and_time_requests() -> None:
    with start_server("--devices", "cpu") as server:
        cli = Cli(server.address)
        cli.text("scan", "sum", np.ones(3))
        cli.text("scan", "sum", np.ones(3))
        cli.refusal("scan", "max", np.ones(3), "--axis", 1)
        cli.text("histogram", np.ones(3))

        total = "upsweep_requests_total"
        assert metric(server, total, method="Scan", operator="sum", code="OK") == 2
        assert metric(server, total, method="Scan", operator="max", code="INVALID_ARGUMENT") == 1
        assert metric(server, total, method="Histogram", code="OK") == 1
        duration = "upsweep_request_duration_seconds"
        assert metric(server, f"{duration}_bucket", method="Scan", le="+Inf") == 3
        assert metric(server, f"{duration}_sum", method="Scan") > 0


def test_reflection(server: Server, grpcurl: str) -> None:
    services = run(grpcurl, "-plaintext", server.address, "list").out.split()
    assert {"upsweep.v1.Upsweep", "grpc.health.v1.Health"} <= set(services)
    methods = run(grpcurl, "-plaintext", server.address, "list", "upsweep.v1.Upsweep").out.split()
    assert "upsweep.v1.Upsweep.Histogram" in methods


def test_health(server: Server, grpcurl: str) -> None:
    outcome = run(grpcurl, "-plaintext", server.address, "grpc.health.v1.Health/Check")
    assert outcome.code == 0, outcome.err
    assert json.loads(outcome.out) == {"status": "SERVING"}
