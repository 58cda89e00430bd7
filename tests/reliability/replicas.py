"""Restarts three replicas in turn under load, and then kills one.

No stateless call may fail, and an input must give the same bits whichever replica answers.
"""

import sys
from contextlib import ExitStack

from claims import Claims, Load, Server, argument_parser, wait_until

REPLICAS = 3
# `upsweep load` compares the bits of results that have no exact reference with earlier ones.
WORK = {
    "op": "sum,logsumexp,recurrence,histogram",
    "size": "4KiB=4,1MiB",
    "transport": "inline=4,streamed,auto",
    "in_flight": 8,
}


def answered(server):
    return sum(
        count
        for name, count in server.metrics().items()
        if name.startswith("upsweep_requests_total") and 'code="OK"' in name
    )


def goes_on(server, calls):
    """Whether the server answers so many more calls."""
    goal = answered(server) + calls
    return wait_until(lambda: answered(server) >= goal)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--calls", type=int, default=2000, help="for a replica in each stage")
    args = parser.parse_args()
    claims = Claims()
    with ExitStack() as stack:

        def start(**listen):
            server = Server("--devices", args.device, *args.server_flags, **listen)
            return stack.enter_context(server)

        servers = [start() for _ in range(REPLICAS)]
        addresses = ",".join(server.address for server in servers)
        load = Load(addresses, device=args.device, warm_up=0, duration="30m", **WORK)
        stack.enter_context(load).await_measuring()
        claims.check(all(goes_on(server, args.calls) for server in servers), "all replicas serve")

        for number, server in enumerate(servers):
            claims.stops(server)
            servers[number] = start(listen=server.address)
            claims.check(goes_on(servers[number], args.calls), f"replica {number} serves again")

        servers.pop().process.kill()
        claims.check(
            all(goes_on(server, args.calls) for server in servers), "two serve after one is killed"
        )

        total = load.stop()["total"]
        claims.right("all along", total)
        claims.check(
            len(total["replicas"]) == REPLICAS,
            f"the same bits from {total['replicas']}, with {total['retried']} calls repeated",
        )
    return claims.exit_code


if __name__ == "__main__":
    sys.exit(main())
