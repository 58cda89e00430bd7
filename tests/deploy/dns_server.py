"""The DNS of a private network. Usage: dns_server.py [NAME=IPV4_ADDRESS]..."""

import socket
import struct
import sys

ADDRESS = "127.0.0.11"


def answer(query: bytes, hosts: dict[str, str]) -> bytes:
    labels, end = [], 12
    while length := query[end]:
        labels.append(query[end + 1 : end + 1 + length].decode().lower())
        end += 1 + length
    question = query[12 : end + 5]
    address = hosts.get(".".join(labels))
    record = b""
    if address and question[-4:-2] == b"\0\1":
        # The question's name, type A, class IN, for a second.
        record = struct.pack(">HHHIH", 0xC00C, 1, 1, 1, 4) + socket.inet_aton(address)
    flags = 0x8580 if address else 0x8583
    return query[:2] + struct.pack(">5H", flags, 1, bool(record), 0, 0) + question + record


def main() -> None:
    hosts = dict(word.split("=") for word in sys.argv[1:])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((ADDRESS, 53))
        print("ready", flush=True)
        while True:
            query, client = server.recvfrom(512)
            server.sendto(answer(query, hosts), client)


if __name__ == "__main__":
    main()
