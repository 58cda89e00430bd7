"""TLS, client certificates and tokens, as grpcurl and Python's ssl meet them."""

import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path
from secrets import token_urlsafe

import pytest
from certificates import Authority, Credential
from operating import (
    CPU,
    JSON_LOG,
    SCAN,
    call,
    events,
    eventually,
    failed_start,
    get,
    metric,
    reply,
)
from programs import TIMEOUT_SECONDS, Server, start_server

WATCHED = (*CPU, *JSON_LOG, "--log-level", "debug", "--reload-interval", "50ms")
ALICE, ALICE_NEW, BOB = (token_urlsafe(24) for _ in range(3))


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path)


def mount(**files: str | Path) -> None:
    """Fills secret/ as Kubernetes does: one link, to a new folder, changes all files at once."""
    secret = Path("secret")
    secret.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(dir=secret))
    for name, source in files.items():
        (version / name).write_text(source.read_text() if isinstance(source, Path) else source)
        if not (secret / name).is_symlink():
            (secret / name).symlink_to(f"..data/{name}")
    (secret / "next").symlink_to(version.name)
    (secret / "next").replace(secret / "..data")


MOUNTED_TLS = ("--server-cert", "secret/cert", "--server-key", "secret/key")


def serving(own: Credential) -> tuple[object, ...]:
    return ("--server-cert", own.cert, "--server-key", own.key)


def bearing(token: str) -> tuple[str, ...]:
    return ("-rpc-header", f"authorization: Bearer {token}")


def presenting(own: Credential) -> tuple[object, ...]:
    return ("-cert", own.cert, "-key", own.key, "-connect-timeout", 5)


def identity(grpcurl: str, server: Server, *flags: object) -> str:
    """Who the server's log says made a call with these flags."""
    answer = reply(call(grpcurl, server.address, "Scan", SCAN, *flags))
    assert answer["output"]["values"] == [1, 3, 6]
    request_id = answer["execution"]["request_id"]

    def logged() -> list[str]:
        return [e["identity"] for e in events(server) if e.get("request_id") == request_id]

    eventually(logged)
    return logged()[0]


def is_unauthenticated(grpcurl: str, server: Server, *flags: object) -> bool:
    return "Code: Unauthenticated" in call(grpcurl, server.address, "Scan", SCAN, *flags).err


def connect(server: Server, authority: Authority, own: Credential | None = None) -> ssl.SSLSocket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(authority.cert)
    context.set_alpn_protocols(["h2"])
    if own:
        context.load_cert_chain(own.cert, own.key)
    host, port = server.address.split(":")
    plain = socket.create_connection((host, int(port)), TIMEOUT_SECONDS)
    return context.wrap_socket(plain, server_hostname=host)


def served_name(server: Server, authority: Authority) -> str:
    with connect(server, authority) as connection:
        return connection.getpeercert()["subject"][0][0][1]


def admits(server: Server, authority: Authority, own: Credential | None) -> bool:
    """Whether HTTP/2 begins. Under TLS 1.3 a refusal comes after the client's handshake."""
    try:
        with connect(server, authority, own) as connection:
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            return connection.recv(1) != b""
    except (ssl.SSLError, ConnectionError):
        return False


def test_other_hosts_need_both_tls_and_authentication(authority: Authority) -> None:
    Path("tokens").write_text(ALICE)
    tls, tokens = serving(authority.issue("server")), ("--tokens", "tokens")
    for flags, lacking in [((), "TLS"), (tokens, "TLS"), (tls, "authentication")]:
        outcome = failed_start(*flags, listen="0.0.0.0:0")
        assert outcome.code == 1
        assert f"without {lacking}" in outcome.err
        assert "--insecure" in outcome.err
    assert failed_start(listen="0.0.0.0:0", env={"UPSWEEP_INSECURE": "0"}).code == 1
    with start_server(*CPU, *tls, *tokens, listen="0.0.0.0:0") as server:
        assert "other hosts" not in server.log.read_text()
    with start_server(*CPU, *tokens, "--insecure", listen="0.0.0.0:0") as server:
        eventually(lambda: "warn 0.0.0.0:0 lets other hosts in" in server.log.read_text())


def test_tokens_name_identities_and_are_never_shown(grpcurl: str) -> None:
    Path("tokens").write_text(f"# Who may call\nalice {ALICE}\nalice {ALICE_NEW}\n\n{BOB}\n")
    with start_server(*WATCHED, "--tokens", "tokens") as server:
        assert identity(grpcurl, server, *bearing(ALICE)) == "alice"
        assert identity(grpcurl, server, "-H", f"Authorization: bearer {ALICE_NEW}") == "alice"
        assert identity(grpcurl, server, *bearing(BOB)) == "default"
        assert is_unauthenticated(grpcurl, server)
        for wrong in (ALICE[:-1], ALICE + "x", "alice", ""):
            assert is_unauthenticated(grpcurl, server, *bearing(wrong))
        assert is_unauthenticated(grpcurl, server, "-H", f"authorization: Basic {ALICE}")

        info = reply(call(grpcurl, server.address, "Info", {}, *bearing(BOB)))
        assert info["limits"]["identity_share"] == 0.75
        eventually(lambda: len(events(server, "call failed")) == 6)
        page = get(server.metrics, "/metrics")[1]
        assert "alice" not in page
        for token in (ALICE, ALICE_NEW, BOB):
            assert token[:12] not in page + server.log.read_text()


def test_every_method_needs_the_token_but_health_does_not(grpcurl: str) -> None:
    Path("tokens").write_text(ALICE)
    with start_server(*CPU, "--tokens", "tokens") as server:
        listing = (grpcurl, "-plaintext", server.address, "list", "upsweep.v1.Upsweep")
        methods = subprocess.check_output(listing, text=True).split()
        assert len(methods) >= 8
        for method in methods:
            outcome = call(grpcurl, server.address, method.split(".")[-1], {})
            assert "Code: Unauthenticated" in outcome.err, method
        health = call(grpcurl, server.address, "grpc.health.v1.Health/Check", {})
        assert reply(health) == {"status": "SERVING"}
        assert get(server.metrics, "/readyz")[0] == 200


def test_tokens_are_reloaded_unless_the_file_is_bad(grpcurl: str) -> None:
    mount(tokens=f"alice {ALICE}\n")
    with start_server(*WATCHED, "--tokens", "secret/tokens") as server:
        mount(tokens=f"bob {BOB}\n")
        eventually(lambda: events(server, "reloaded secret/tokens"))
        assert is_unauthenticated(grpcurl, server, *bearing(ALICE))

        for files, cause in [
            ({"tokens": f"alice {ALICE}\n{ALICE_NEW} alice\n"}, "line 2"),
            ({"tokens": ""}, "no tokens"),
            ({}, "No such file"),
        ]:
            mount(**files)
            eventually(lambda cause=cause: events(server, cause))
            assert identity(grpcurl, server, *bearing(BOB)) == "bob"
            assert metric(server, "upsweep_credentials_stale", kind="tokens") == 1
        assert is_unauthenticated(grpcurl, server, *bearing(ALICE))
        assert len(events(server, "keeping what was loaded")) == 3
        assert ALICE_NEW not in server.log.read_text()

        mount(tokens=f"alice {ALICE_NEW}\n")
        eventually(lambda: metric(server, "upsweep_credentials_stale", kind="tokens") == 0)
        assert identity(grpcurl, server, *bearing(ALICE_NEW)) == "alice"


def test_tls_with_a_token(grpcurl: str, authority: Authority) -> None:
    Path("tokens").write_text(f"alice {ALICE}")
    with start_server(*WATCHED, *serving(authority.issue("s")), "--tokens", "tokens") as server:
        trust = ("-cacert", authority.cert)
        assert identity(grpcurl, server, *trust, *bearing(ALICE)) == "alice"
        assert is_unauthenticated(grpcurl, server, *trust)
        plain = call(grpcurl, server.address, "Scan", SCAN, *bearing(ALICE), "-connect-timeout", 1)
        assert "Failed to dial" in plain.err
        assert get(server.metrics, "/readyz")[0] == 200
        left = metric(server, "upsweep_certificate_expiry_timestamp_seconds") - time.time()
        assert left == pytest.approx(2 * 86400, abs=3600)
        assert events(server), "gRPC's complaints are JSON too"


def test_the_certificate_is_reloaded_unless_it_is_bad(authority: Authority) -> None:
    first, second, third = (authority.issue(name) for name in ("first", "second", "third"))
    mount(cert=first.cert, key=first.key)
    with start_server(*WATCHED, *MOUNTED_TLS) as server:
        assert served_name(server, authority) == "first"
        mount(cert=second.cert, key=second.key)
        eventually(lambda: served_name(server, authority) == "second")

        mount(cert=third.cert, key=first.key)
        eventually(lambda: events(server, "secret/key is not the certificate's private key"))
        time.sleep(1.5)  # gRPC looks for changes each second.
        assert served_name(server, authority) == "second"
        assert metric(server, "upsweep_credentials_stale", kind="tls") == 1

        mount(cert=third.cert, key=third.key)
        eventually(lambda: served_name(server, authority) == "third")
        assert metric(server, "upsweep_credentials_stale", kind="tls") == 0


def test_a_client_certificate_gives_the_identity(grpcurl: str, authority: Authority) -> None:
    flags = (*serving(authority.issue("server")), "--client-ca", authority.cert)
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        start_server(*WATCHED, *flags, "--listen", f"unix:{folder}/socket") as server,
    ):
        for hosts, name in [
            ((), 'a "common" name'),
            (("client.example",), "client.example"),
            (("client.example", "spiffe://example/batch"), "spiffe://example/batch"),
        ]:
            own = presenting(authority.issue('a "common" name', hosts))
            assert identity(grpcurl, server, "-cacert", authority.cert, *own) == name
        reply(call(grpcurl, f"unix://{folder}/socket", "Scan", SCAN))


def test_with_both_a_caller_needs_both(grpcurl: str, authority: Authority) -> None:
    Path("tokens").write_text(f"alice {ALICE}")
    flags = (*serving(authority.issue("s")), "--client-ca", authority.cert, "--tokens", "tokens")
    with start_server(*WATCHED, *flags) as server:
        own = ("-cacert", authority.cert, *presenting(authority.issue("client")))
        assert identity(grpcurl, server, *own, *bearing(ALICE)) == "alice"
        assert is_unauthenticated(grpcurl, server, *own)
        assert not admits(server, authority, None)


def test_the_clients_authorities_are_reloaded(authority: Authority, tmp_path: Path) -> None:
    other = Authority(tmp_path)
    own, old, new = authority.issue("server"), authority.issue("old"), other.issue("new")
    mount(cert=own.cert, key=own.key, ca=authority.cert)
    with start_server(*WATCHED, *MOUNTED_TLS, "--client-ca", "secret/ca") as server:
        assert admits(server, authority, old)
        assert not admits(server, authority, new)
        assert not admits(server, authority, None)
        mount(cert=own.cert, key=own.key, ca=other.cert)
        eventually(lambda: admits(server, authority, new))
        assert not admits(server, authority, old)


def test_a_bad_file_stops_the_start_and_is_named(authority: Authority) -> None:
    own, other, expired = authority.issue("a"), authority.issue("b"), authority.issue("c", days=0)
    Path("words").write_text("hello\n")
    Path("cut").write_text(own.cert.read_text() + authority.cert.read_text()[:200])
    Path("der").write_bytes(ssl.PEM_cert_to_DER_cert(own.cert.read_text()))
    lock = ("pkey", "-in", own.key, "-aes128", "-passout", "pass:secret", "-out", "locked")
    subprocess.run([shutil.which("openssl"), *lock], check=True)
    for flags, message in [
        (("--server-cert", "absent"), "cannot read absent: No such file"),
        (("--server-cert", "."), "cannot read .: Is a directory"),
        (("--server-cert", "words"), "words is not a usable certificate"),
        (("--server-cert", "cut"), "cut is not a usable certificate"),
        (("--server-cert", "der"), "der is binary, but must be PEM"),
        (("--server-key", other.key), f"{other.key} is not the certificate's private key"),
        (("--server-key", "locked"), "no passphrase"),
        (serving(expired), f"{expired.cert} has expired"),
        (("--client-ca", "words"), "words is not a list of certificates"),
        (("--tokens", "words"), "words: line 1"),
    ]:
        outcome = failed_start(*serving(own), *flags)
        assert (outcome.code, message in outcome.err) == (1, True), outcome.err
