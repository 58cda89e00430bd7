"""What an operator sees of a running server: its probes, metrics, log, and answers to grpcurl."""

import json
import re
import time
from collections.abc import Callable
from http.client import HTTPConnection
from typing import Any

from programs import ANY_PORT, NO_GPU, TIMEOUT_SECONDS, Outcome, Server, program, run

CPU = ("--devices", "cpu")
JSON_LOG = ("--log-format", "json")
SCAN = {"op": "OPERATOR_SUM", "input": {"values": [1, 2, 3]}}


def failed_start(*flags: object, listen: str = ANY_PORT, env: dict[str, str] = NO_GPU) -> Outcome:
    base = ("--listen", listen, "--metrics-listen", "off", *CPU)
    outcome = run(program("upsweep-server"), *base, *flags, env=env)
    assert outcome.code > 0
    assert "listening on" not in outcome.out
    return outcome


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "it never held"
        time.sleep(0.05)


def get(address: str, path: str) -> tuple[int, str]:
    connection = HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def metric(server: Server, name: str, **labels: str) -> float:
    """The sum of the series that have these labels, of which there must be one."""
    page = get(server.metrics, "/metrics")[1]
    series = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", page, re.MULTILINE)
    wanted = {f'{key}="{value}"' for key, value in labels.items()}
    values = [float(value) for present, value in series if wanted <= set(present.split(","))]
    assert values, f"there is no {name}{labels}"
    return sum(values)


def events(server: Server, message: str = "") -> list[dict[str, Any]]:
    """The whole lines of a JSON log, of those whose message has this text."""
    parsed = map(json.loads, server.log.read_text().split("\n")[:-1])
    return [event for event in parsed if message in event["message"]]


def call(grpcurl: str, address: str, method: str, request: object, *flags: object) -> Outcome:
    """In plaintext, unless the flags name an authority. A bare method is one of Upsweep's."""
    transport = () if "-cacert" in flags else ("-plaintext",)
    name = method if "/" in method else f"upsweep.v1.Upsweep/{method}"
    return run(grpcurl, *transport, *flags, "-d", json.dumps(request), address, name)


def reply(outcome: Outcome) -> Any:
    """With the protos' names. Whether grpcurl uses those depends on the server's protobuf."""
    assert outcome.code == 0, outcome.err
    return json.loads(
        outcome.out,
        object_pairs_hook=lambda pairs: {
            re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in pairs
        },
    )
