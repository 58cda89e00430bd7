"""upsweep-server's addresses, devices and standard services."""

import json
import re
import stat
import tempfile
from pathlib import Path

from operating import failed_start
from programs import ANY_PORT, NO_GPU, Cli, Server, program, run, start_server


def test_the_default_addresses_are_loopback() -> None:
    usage = run(program("upsweep-server"), "--help").out
    assert "127.0.0.1:50051" in usage
    assert "127.0.0.1:9464" in usage


def test_a_taken_port_is_refused(server: Server) -> None:
    for address, error in [
        (server.address, failed_start(listen=server.address).err),
        (server.metrics, failed_start("--metrics-listen", server.metrics).err),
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
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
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
        assert re.search("GPU|CUDA|NVIDIA driver", failed_start("--devices", devices).err)


def test_reflection(server: Server, grpcurl: str) -> None:
    services = run(grpcurl, "-plaintext", server.address, "list").out.split()
    assert {"upsweep.v1.Upsweep", "grpc.health.v1.Health"} <= set(services)
    methods = run(grpcurl, "-plaintext", server.address, "list", "upsweep.v1.Upsweep").out.split()
    assert "upsweep.v1.Upsweep.Histogram" in methods


def test_health(server: Server, grpcurl: str) -> None:
    outcome = run(grpcurl, "-plaintext", server.address, "grpc.health.v1.Health/Check")
    assert outcome.code == 0, outcome.err
    assert json.loads(outcome.out) == {"status": "SERVING"}
