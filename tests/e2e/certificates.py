"""Certificates for tests, made with the openssl command."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from tempfile import mkdtemp

import pytest

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


@dataclass(frozen=True)
class Credential:
    cert: Path
    key: Path


def _openssl(*words: object, stdin: bytes = b"") -> bytes:
    openssl = shutil.which("openssl") or pytest.skip("openssl is not on PATH")
    done = subprocess.run(
        [openssl, *map(str, words)], input=stdin, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def _alternative_name(host: str) -> str:
    try:
        return f"IP:{ip_address(host)}"
    except ValueError:
        return f"URI:{host}" if "://" in host else f"DNS:{host}"


class Authority:
    """A new certificate authority, whose files go into `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(mkdtemp(prefix="authority-", dir=folder)).resolve()
        self.cert, self._key = self._folder / "ca.crt", self._folder / "ca.key"
        files = ("-keyout", self._key, "-out", self.cert)
        _openssl("req", "-x509", *_NEW_KEY, "-subj", f"/CN={self._folder.name}", *files)

    def issue(
        self, name: str, hosts: Sequence[str] = ("localhost", "127.0.0.1"), days: int = 2
    ) -> Credential:
        """For a server or a client. `name` is the common name; a host may be a URI."""
        folder = Path(mkdtemp(dir=self._folder))
        made = Credential(folder / "tls.crt", folder / "tls.key")
        names = ",".join(map(_alternative_name, hosts))
        extension = ("-addext", f"subjectAltName={names}") if hosts else ()
        request = _openssl(
            "req", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", made.key, *extension
        )
        signer = ("-CA", self.cert, "-CAkey", self._key, "-copy_extensions", "copy")
        _openssl("x509", "-req", *signer, "-days", days, "-out", made.cert, stdin=request)
        return made
