"""The services of docker-compose.yml, run as Compose resolves them, and the dashboard."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from programs import ROOT, run
from sandbox import Container, Image, private_network

from tools import CHART, TOOLS, output, tool

DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
PROMETHEUS = "http://127.0.0.1:9090/api/v1"


def configuration(*profiles):
    flags = [f"--profile={profile}" for profile in profiles]
    command = [tool("docker-compose"), "--project-directory", ROOT, *flags, "config"]
    outcome = run(*command, "--format=json", env={"UPSWEEP_LOAD_DURATION": "15s"})
    assert outcome.err == ""
    return json.loads(output(outcome))["services"]


@pytest.fixture(scope="module")
def services():
    return configuration("gpu", "load")


@pytest.fixture
def network(services):
    aliases = services["server"]["networks"]["default"]["aliases"]
    with private_network(dict.fromkeys(aliases, "127.0.0.10")) as made:
        yield made


def mounted_files(service):
    return {
        volume["target"]: Path(volume["source"]).read_bytes()
        for volume in service.get("volumes", ())
        if volume["type"] == "bind"
    }


def container(service):
    if service["image"].startswith("prom/prometheus:"):
        image = Image(["prometheus"], {"PATH": f"{TOOLS}/bin"}, 65534)
    else:
        image = Image.read()
    volumes = service.get("volumes", ())
    return Container(
        command=[*(service["entrypoint"] or image.entrypoint), *service["command"]],
        env=image.env | service.get("environment", {}),
        user=image.user,
        files=mounted_files(service),
        scratch=[volume["target"] for volume in volumes if volume["type"] == "volume"],
    )


def is_healthy(network, service):
    kind, *check = service["healthcheck"]["test"]
    assert kind == "CMD"
    if check[0] == "wget":
        # That is the image's own program.
        return network.get(check[-1])[0] == 200
    return network.run_container(replace(container(service), command=check)).code == 0


def test_the_profiles(services):
    assert set(configuration()) == {"server", "prometheus", "grafana"}
    assert set(services) == {"server", "prometheus", "grafana", "server-gpu", "load"}


def test_only_this_host_can_connect(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports) == 4


def test_the_server_is_healthy_until_it_stops(services, network):
    service = services["server"]
    assert not is_healthy(network, service)
    with network.start_container(container(service)) as server:
        server.wait_for(lambda: is_healthy(network, service))
        server.terminate()
        assert server.wait(int(service["stop_grace_period"].removesuffix("s"))) == 0


def test_the_gpu_server_exits_without_a_gpu(services, network):
    outcome = network.run_container(container(services["server-gpu"]))
    assert outcome.code == 1
    assert re.search("--devices gpu: .*(NVIDIA|GPU|CUDA)", outcome.out)


def test_grafana_is_given_the_dashboard_and_prometheus(services):
    files = mounted_files(services["grafana"])
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert json.loads(files[home]) == DASHBOARD
    providers = files["/etc/grafana/provisioning/dashboards/upsweep.yml"].decode()
    assert f"path: {Path(home).parent}\n" in providers
    sources = files["/etc/grafana/provisioning/datasources/upsweep.yml"].decode()
    assert f"url: http://prometheus:{services['prometheus']['ports'][0]['target']}\n" in sources


def ask(network, path, **parameters):
    fields = [f"{name}={value}" for name, value in parameters.items()]
    options = [word for field in fields for word in ("--data-urlencode", field)]
    status, body = network.get(f"{PROMETHEUS}/{path}", "--get", *options)
    assert status == 200, body
    return json.loads(body)["data"]


def has_data(network, expression):
    variables = {"$job": "upsweep", "$instance": ".*", "$__rate_interval": "5m"}
    # The server here has no GPU, and reports its CPU under the same names.
    for name, value in {**variables, "gpu.*": "cpu"}.items():
        expression = expression.replace(name, value)
    series = ask(network, "query", query=expression)["result"]
    return any(each["value"][1] not in ("NaN", "+Inf") for each in series)


def test_every_query_of_the_dashboard_has_data_under_load(services, network):
    queries = [
        target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())
    ]
    for variable in DASHBOARD["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f"{match[1]} unless on ({match[2]}) vector(0)")
    # An alert's own query has data only when something is wrong, but each series in it must exist.
    # Those of TLS are checked with the chart.
    rules = (CHART / "monitoring/alerts.yml").read_text()
    selectors = set(re.findall(r"\w+\{job=.*?\}", rules))
    queries += [each for each in selectors if not re.search("credentials|certificate", each)]

    with (
        network.start_container(container(services["server"])) as server,
        network.start_container(container(services["prometheus"])) as prometheus,
    ):
        server.wait_for(lambda: is_healthy(network, services["server"]))
        prometheus.wait_for(lambda: is_healthy(network, services["prometheus"]))
        prometheus.wait_for(lambda: has_data(network, "upsweep_ready == 1"))
        too_much = json.dumps({"size_bytes": 1 << 46})
        call = ("127.0.0.1:50051", "upsweep.v1.Upsweep/Share")
        assert (
            "ResourceExhausted"
            in network.run(tool("grpcurl"), "-plaintext", "-d", too_much, *call).err
        )
        output(network.run_container(container(services["load"])))
        prometheus.wait_for(lambda: has_data(network, "rate(upsweep_batch_size_count[5m]) > 0"))

        assert [query for query in queries if not has_data(network, query)] == []
        assert not has_data(network, 'ALERTS{alertstate="firing"}')
        (group,) = ask(network, "rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        _, metrics = network.get("http://127.0.0.1:9464/metrics")
    output(run(tool("promtool"), "check", "metrics", stdin=metrics.encode()))
