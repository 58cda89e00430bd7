"""The two ways to get a client."""

import os
from typing import Unpack

from upsweep._client import Client
from upsweep._credentials import Credentials, File
from upsweep._options import CallOptions, Settings
from upsweep._private_server import PrivateServer
from upsweep._replicas import Replicas
from upsweep._service import Service


def connect(
    address: str | None = None,
    *,
    tls: bool = False,
    tls_ca: File | None = None,
    tls_cert: File | None = None,
    tls_key: File | None = None,
    tls_name: str | None = None,
    token_file: File | None = None,
    allow_plaintext_token: bool = False,
    **defaults: Unpack[CallOptions],
) -> Client:
    """A client of running servers. This checks the arguments and files; the first call connects.

    `address` is HOST:PORT or unix:PATH, or a comma-separated list of them, and defaults to
    UPSWEEP_SERVER or else 127.0.0.1:50051. The files and `tls_name` default to UPSWEEP_TLS_CA and
    so on. `defaults` apply to every call that does not say otherwise.
    """
    credentials = Credentials(
        tls=tls,
        tls_ca=tls_ca or os.environ.get("UPSWEEP_TLS_CA"),
        tls_cert=tls_cert or os.environ.get("UPSWEEP_TLS_CERT"),
        tls_key=tls_key or os.environ.get("UPSWEEP_TLS_KEY"),
        tls_name=tls_name or os.environ.get("UPSWEEP_TLS_NAME"),
        token_file=token_file or os.environ.get("UPSWEEP_TOKEN_FILE"),
        allow_plaintext_token=allow_plaintext_token,
    )
    address = address or os.environ.get("UPSWEEP_SERVER") or "127.0.0.1:50051"
    return Client(Service(Replicas(address, credentials)), Settings().but(defaults))


def local(*flags: str, **defaults: Unpack[CallOptions]) -> Client:
    """Starts upsweep-server with these flags, on a private socket, for as long as the client lives.

    The program is taken from the folder UPSWEEP_BIN_DIR if that is set, and otherwise from PATH.
    """
    settings = Settings().but(defaults)
    server = PrivateServer(flags)
    return Client(Service(Replicas(server.address, Credentials())), settings, lambda: server.stop())
