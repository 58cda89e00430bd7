"""The command's usage, its exit codes, and how it finds or starts a server."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from certificates import Authority
from programs import (
    NO_GPU,
    TIMEOUT_SECONDS,
    Cli,
    Outcome,
    Server,
    environment,
    program,
    run,
    start_server,
)


@pytest.fixture
def temp() -> Iterator[Path]:
    """A directory whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


def servers_in(directory: Path) -> list[str]:
    """The processes that were told to listen in `directory`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if f"unix:{directory}/".encode() in path.read_bytes():
                found.append(path.parent.name)
    return found


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_version_and_info_agree(cpu: Cli) -> None:
    version = run(program("upsweep"), "--version").out.split()[1]
    info = cpu.text("info")
    assert info.startswith(f"upsweep-server {version}\n")
    assert re.search(r"^  cpu ", info, re.MULTILINE)
    assert re.search(r"numerics version +2$", info, re.MULTILINE)
    assert json.loads(cpu.text("info", "--json"))["numerics_version"] == 2
    assert re.search(r"max-request-bytes +4 MiB", info)
    assert json.loads(cpu.text("info", "--json"))["limits"]["max_request_bytes"] == 4 * 2**20
    assert re.search(r"logsumexp +bool i8 .* bf16 f32 f64", info)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "histogram"),
        ("sweep", "sweep"),
        ("scan mean -", "sum|prod"),
        ("scan sum", "FILE"),
        ("scan sum - --init one", "--init"),
        ("scan sum - --dtype float", "f32"),
        ("scan sum - --exclusive --include-initial", "--exclusive"),
        ("scan max - --indices - --totals -", "standard output"),
        ("scan sum - --offsets -", "standard input"),
        ("scan sum - -o out.svg", "--plot"),
        ("scan sum - --plot out.png", ".svg"),
        ("histogram - --bins 2 --unit-bins 2", "--bins"),
        ("histogram - --range 1", "--range"),
        ("info --device tpu", "auto|cpu|gpu"),
        ("info --timeout 0", "--timeout"),
    ],
)
def test_a_wrong_command_line_exits_with_2(arguments: str, cause: str) -> None:
    outcome = run(program("upsweep"), *arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_the_flag_overrides_the_variable(server: Server, temp: Path) -> None:
    absent = {"UPSWEEP_SERVER": f"unix:{temp}/absent"}
    outcome = run(program("upsweep"), "info", env=absent)
    assert outcome.code == 3
    assert absent["UPSWEEP_SERVER"] in outcome.err
    assert run(program("upsweep"), "info", "--server", server.address, env=absent).code == 0


def test_timeout_and_proxy(server: Server) -> None:
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        outcome = Cli(address).run("info", "--timeout", 0.1)
        assert outcome.code == 3
        assert "deadline" in outcome.err

        proxy = dict.fromkeys(("grpc_proxy", "https_proxy", "http_proxy"), f"http://{address}")
        direct = ("info", "--server", server.address, "--timeout", 20)
        assert run(program("upsweep"), *direct, env=proxy).code == 0


@pytest.mark.parametrize("flags", [(), ("--input-dtype", "u8")])
def test_timeout_covers_a_quiet_pipe(temp: Path, flags: tuple[str, ...]) -> None:
    with subprocess.Popen(
        [program("upsweep"), "scan", "sum", "-", "-o", "out.csv", "--timeout", "0.2", *flags],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        env=environment(NO_GPU | {"TMPDIR": str(temp)}),
    ) as command:
        assert command.stdin is not None
        assert command.stderr is not None
        command.stdin.write(b"1\n" * 100)
        assert command.wait(TIMEOUT_SECONDS) == 3
        assert b"--timeout" in command.stderr.read()
    assert not Path("out.csv").exists()
    wait_until(lambda: not list(temp.iterdir()))


def test_a_private_server_ends_in_silence() -> None:
    def scan(_: int) -> Outcome:
        return run(program("upsweep"), "scan", "sum", "-", stdin=b"1\n2\n")

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(scan, range(24))) == {Outcome(0, "1\n3\n", "")}


def test_a_servers_limits_are_explained() -> None:
    with start_server("--devices", "cpu", "--max-bins", 100, "--max-calls", 77) as small:
        cli = Cli(small.address)
        assert re.search(r"max-calls +77\n", cli.text("info"))
        assert "100" in cli.refusal("histogram", np.ones(1), "--bins", 101)
        assert "GPU" in Cli(small.address, "gpu").refusal("scan", "sum", np.ones(1))
        assert "GPU" in Cli(small.address, "gpu").refusal("info")


def test_credentials_come_from_flags_or_variables() -> None:
    authority = Authority(Path())
    own, user = authority.issue("server", ["upsweep.test"]), authority.issue("user")
    Path("token").write_text("a-token-for-this-test\n")
    given = {
        "tls-ca": authority.cert,
        "tls-cert": user.cert,
        "tls-key": user.key,
        "tls-name": "upsweep.test",
        "token-file": "token",
    }
    flags = [f"--{name}={value}" for name, value in given.items()]
    variables = {f"UPSWEEP_{n.upper().replace('-', '_')}": str(v) for n, v in given.items()}
    access = ("--server-cert", own.cert, "--server-key", own.key, "--client-ca", authority.cert)
    with start_server("--devices", "cpu", *access, "--tokens", "token") as secure:
        scan = (program("upsweep"), "scan", "sum", "-", "--server", secure.address)
        assert run(*scan, *flags, stdin=b"1\n2\n").out == "1\n3\n"
        assert run(*scan, stdin=b"1\n2\n", env=variables).out == "1\n3\n"
        wrong = variables | {"UPSWEEP_TOKEN_FILE": "absent"}
        assert run(*scan, "--token-file", "token", stdin=b"1\n", env=wrong).out == "1\n"
        assert "--token-file" in run(*scan, *flags[:-1], stdin=b"1\n").err
        assert "--tls" in run(*scan, stdin=b"1\n").err
    # Neither side's credentials concern a private server.
    private = variables | {"UPSWEEP_TOKENS": "token", "UPSWEEP_CLIENT_CA": "absent"}
    assert run(program("upsweep"), "scan", "sum", "-", stdin=b"1\n", env=private).out == "1\n"


def test_a_private_server_takes_large_input_and_leaves_nothing(temp: Path) -> None:
    np.save("x.npy", np.ones(9_000_000))
    command = ("scan", "sum", "x.npy", "--totals", "-")
    outcome = run(program("upsweep"), *command, env={"TMPDIR": str(temp)})
    assert (outcome.code, outcome.out, outcome.err) == (0, "9000000.0\n", "")
    assert not servers_in(temp)
    assert not list(temp.iterdir())


def test_a_private_server_copes_with_a_long_tmpdir() -> None:
    deep = Path("d" * 120).resolve()
    deep.mkdir()
    assert run(program("upsweep"), "info", "--device", "cpu", env={"TMPDIR": str(deep)}).code == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_private_server_ends_with_a_killed_command(temp: Path, number: int) -> None:
    # The output overfills a pipe that nothing reads, which holds the command up.
    np.save("x.npy", np.ones(200_000))
    with subprocess.Popen(
        [program("upsweep"), "scan", "sum", "x.npy", "--device", "cpu"],
        stdout=subprocess.PIPE,
        env=environment({"TMPDIR": str(temp)}),
        start_new_session=True,
        # A test run in the background inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        assert command.stdout is not None
        assert command.stdout.read(1) == b"1"
        (directory,) = temp.iterdir()
        assert directory.stat().st_mode & 0o777 == 0o700
        assert servers_in(temp)
        os.killpg(command.pid, number)
    wait_until(lambda: not servers_in(temp) and not directory.exists())


def test_a_private_server_that_fails_says_why(temp: Path) -> None:
    outcome = run(program("upsweep"), "info", "--device", "gpu", env=NO_GPU | {"TMPDIR": str(temp)})
    assert outcome.code == 3
    assert re.search("GPU|CUDA|NVIDIA driver", outcome.err)
    assert not list(temp.iterdir())


def test_the_server_is_sought_on_path_if_not_beside_the_command() -> None:
    built = Path(program("upsweep")).resolve()
    Path("bin").mkdir()
    alone = shutil.copy(built, "bin")
    # A bundled program finds its libraries relative to itself.
    Path("lib").symlink_to(built.parent.parent / "lib")
    missing = run(alone, "info", env={"PATH": str(Path.cwd())})
    assert missing.code == 3
    assert "on PATH" in missing.err
    on_path = {"PATH": str(Path(program("upsweep-server")).parent)}
    assert run(alone, "info", "--device", "cpu", env=on_path).code == 0
