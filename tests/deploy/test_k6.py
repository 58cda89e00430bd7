"""deploy/k6.js, against a real server."""

import json
import shutil

import pytest
from certificates import Authority
from programs import ROOT, run, start_server

from tools import output, tool


@pytest.fixture
def k6(tmp_path):
    """Runs the script in a copy that has nothing but the proto beside it."""
    shutil.copytree(ROOT / "proto/upsweep", tmp_path / "proto/upsweep")
    (tmp_path / "deploy").mkdir()
    script = shutil.copy(ROOT / "deploy/k6.js", tmp_path / "deploy")
    command = [tool("k6"), "run", "--quiet", "--no-usage-report", "--address=127.0.0.1:0"]
    command += ["--vus=4", "--iterations=100", f"--summary-export={tmp_path}/summary.json"]
    return lambda **env: run(*command, script, env={k: str(v) for k, v in env.items()})


def checks(folder):
    counted = json.loads((folder / "summary.json").read_text())["metrics"]["checks"]
    return counted["passes"], counted["fails"]


def test_in_plaintext(k6, tmp_path):
    with start_server() as server:
        output(k6(UPSWEEP_SERVER=server.address))
    assert checks(tmp_path) == (200, 0)


def test_with_tls_and_a_token(k6, tmp_path):
    authority = Authority(tmp_path)
    own = authority.issue("server")
    token = tmp_path / "token"
    token.write_text("# For k6\r\n\r\na-token-of-enough-length\r\n")
    with start_server(
        "--server-cert", own.cert, "--server-key", own.key, "--tokens", token
    ) as server:
        env = {"UPSWEEP_SERVER": server.address, "UPSWEEP_TLS_CA": authority.cert, "ELEMENTS": 77}
        output(k6(**env, UPSWEEP_TOKEN_FILE=token))
        assert checks(tmp_path) == (200, 0)

        refused = k6(**env)
        assert refused.code != 0
        assert "token" in refused.err
        assert checks(tmp_path) == (0, 200)


def test_it_fails_without_a_server(k6):
    with start_server() as stopped:
        pass
    outcome = k6(UPSWEEP_SERVER=stopped.address)
    assert outcome.code != 0
    assert "Cannot connect" in outcome.err
