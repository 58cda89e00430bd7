"""Offers a server ten times the calls that it can serve, under a memory cap.

It must refuse the excess, answer the rest rightly at near its peak rate, and keep its memory flat.
"""

import sys
from dataclasses import dataclass

from claims import PATIENCE_SECONDS, Claims, Load, MemoryWatch, Server, argument_parser, holdings

MIB = 1 << 20


@dataclass(frozen=True)
class Work:
    flags: dict
    # Each call's size is --large-mib over this.
    divisor: int
    server_flags: tuple = ()
    # The calls in flight at which to look for the peak, if --max-calls is not what limits them.
    depths: str = ""
    # Calls that carry their data fill the wire well before they reach the factor.
    fills_the_wire: bool = False


WORKS = {
    # Small calls that queue for the device.
    "resident": Work({"op": "histogram", "transport": "resident", "connections": 4}, 1),
    # Transfers, which each want windows of pinned memory.
    "streamed": Work(
        {"transport": "generated", "connections": 2}, 16, ("--max-streams", 16), "3,4"
    ),
    # Messages that gRPC buffers whole, for a server that computes on one core.
    "inline": Work(
        {"op": "logsumexp", "transport": "inline", "connections": 8, "device": "cpu"},
        1024,
        ("--cores", 1),
        fills_the_wire=True,
    ),
}


def overload(name, work, args, claims):
    flags = {"device": args.device, "size": args.large_mib * MIB // work.divisor, "no_retry": True}
    flags |= work.flags
    limits = ("--memory", args.memory_mib * MIB, "--max-calls", args.max_calls, *work.server_flags)
    with Server("--devices", args.device, *limits, *args.server_flags) as server:
        before = holdings(server)
        probe = {"warm_up": args.seconds / 120, "duration": args.seconds / 30}
        sweep = "in-flight=" + (work.depths or f"{args.max_calls // 16},{args.max_calls // 2}")
        with Load(server.address, **flags, **probe, sweep=sweep) as load:
            peak = max(run["total"]["calls_per_second"] for run in load.runs(PATIENCE_SECONDS))

        flood = {"rate": args.factor * peak, "poisson": True, "in_flight": 8 * args.max_calls}
        flood |= {"warm_up": args.seconds / 30, "duration": args.seconds}
        with Load(server.address, **flags, **flood) as load, MemoryWatch(server) as memory:
            run = load.result(args.seconds + PATIENCE_SECONDS)

        total = run["total"]
        offered = total["calls"] / args.seconds / peak
        goodput = total["calls_per_second"] / peak
        third = len(memory.samples) // 3
        early, late = max(memory.samples[:third]) / MIB, max(memory.samples[-third:]) / MIB
        most = max(memory.samples) / MIB

        timed = claims.check if args.timed else lambda _, text: claims.note(text)
        offer = f"{name}: offered {offered:.1f} x the peak of {peak:,.0f} calls/s"
        if work.fills_the_wire:
            claims.note(offer)
        else:
            timed(offered >= 0.95 * args.factor, offer)
        claims.check(total["failed"] > 0, f"{name}: {total['failed']:,} calls refused")
        claims.right(name, total, allowed=["RESOURCE_EXHAUSTED"])
        timed(goodput >= 0.8, f"{name}: goodput is {goodput:.2f} of the peak")
        claims.check(
            most <= args.memory_mib, f"{name}: at most {most:.0f} of {args.memory_mib} MiB"
        )
        timed(
            late <= 1.1 * early,
            f"{name}: at most {early:.0f} MiB in the first third, and {late:.0f} in the last",
        )
        claims.back_to(before, server, name)
        claims.stops(server)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("works", nargs="*", help=f"any of {', '.join(WORKS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="for each work")
    parser.add_argument("--factor", type=float, default=10, help="the multiple of the peak rate")
    parser.add_argument("--large-mib", type=int, default=1024, help="the resident tensor's size")
    parser.add_argument("--memory-mib", type=int, default=2048, help="the cap")
    parser.add_argument("--max-calls", type=int, default=128, help="the server's; at least 16")
    parser.add_argument(
        "--untimed", dest="timed", action="store_false", help="only print what depends on speed"
    )
    args = parser.parse_args()
    for name in set(args.works) - set(WORKS):
        parser.error(f"there is no work {name}")
    claims = Claims()
    for name in args.works or WORKS:
        overload(name, WORKS[name], args, claims)
    return claims.exit_code


if __name__ == "__main__":
    sys.exit(main())
