"""Addresses of servers."""

import ipaddress
import re
import socket
from dataclasses import dataclass

from upsweep._errors import InvalidArgumentError


@dataclass(frozen=True)
class Address:
    # HOST:PORT or unix:PATH.
    text: str
    # Empty for a Unix socket.
    host: str = ""
    port: int = 0

    @property
    def target(self) -> str:
        """As gRPC dials it."""
        return f"dns:///{self.text}" if self.host else self.text

    @property
    def is_local(self) -> bool:
        try:
            ip = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host in ("", "localhost")
        # The wildcard address, which a server may print, reaches this host too.
        return ip.is_loopback or ip.is_unspecified

    def resolve(self) -> list["Address"]:
        """One for each of the host's IP addresses."""
        if not self.host:
            return [self]
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        return [_tcp(ip, self.port) for ip in sorted({str(entry[4][0]) for entry in found})]


def _tcp(host: str, port: int) -> Address:
    return Address(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", host, port)


def parse_address(text: str) -> Address:
    if re.fullmatch(r"unix(-abstract)?:.+", text):
        return Address(text)
    host = r"\[([0-9a-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)"
    match = re.fullmatch(rf"(?:dns:(?:///)?)?(?:{host}):(\d{{1,5}})", text.lower(), re.ASCII)
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise InvalidArgumentError(f"address: {text!r} is neither HOST:PORT nor unix:PATH")
    return _tcp(match[1] or match[2], int(match[3]))
