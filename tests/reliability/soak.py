"""Runs every operator over every transport from several clients at once, and checks each reply."""

import sys
from contextlib import ExitStack

from claims import (
    OPERATORS,
    PATIENCE_SECONDS,
    Claims,
    Load,
    MemoryWatch,
    Server,
    argument_parser,
    holdings,
)

MOVING = "streamed,ring,shared,resident,generated"
MIB = 1 << 20


def clients(large_bytes):
    """Most sizes are no multiple of a tile or a chunk."""
    return {
        "small": {"size": "4,132,4KiB,32772", "in_flight": 64, "connections": 2},
        "any device": {"size": "4KiB,1000004", "device": "auto", "rate": 100, "poisson": True},
        "medium": {"size": "40004,1000004", "transport": "inline," + MOVING, "in_flight": 4},
        "large": {"op": "sum,max,histogram", "size": large_bytes + 4, "transport": MOVING},
        "interrupted": {
            "op": "sum,recurrence,histogram",
            "size": "4KiB=4,1000004",
            "transport": "inline=5," + MOVING,
            "in_flight": 4,
            "cancel": 0.25,
            "expire": 0.25,
        },
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--large-mib", type=int, default=256, help="the largest array")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    claims = Claims()
    # A call that is cut short as its reply leaves can make a tensor that only its lease frees.
    with Server("--devices", args.device, "--max-lease", "15s", *args.server_flags) as server:
        before = holdings(server)
        with ExitStack() as stack, MemoryWatch(server) as memory:
            loads = {}
            for seed, (name, flags) in enumerate(clients(args.large_mib * MIB).items(), args.seed):
                common = {"op": OPERATORS, "device": args.device, "seed": seed, "warm_up": 0}
                load = Load(server.address, duration=args.seconds, **(common | flags))
                loads[name] = stack.enter_context(load)
            runs = {
                name: load.result(args.seconds + PATIENCE_SECONDS) for name, load in loads.items()
            }
        for name, run in runs.items():
            total = run["total"]
            claims.right(name, total)
            served = sum(part["ok"] > 0 for part in run["mix"])
            claims.note(
                f"{name}: {total['bytes_per_second'] * run['seconds'] / 1e9:,.1f} GB, in {served} "
                f"of {len(run['mix'])} kinds of call, on {total['devices']}"
            )
        half = len(memory.samples) // 2
        early, late = max(memory.samples[:half]) / MIB, max(memory.samples[half:]) / MIB
        claims.note(f"at most {early:.0f} MiB in the first half, and {late:.0f} in the second")
        claims.back_to(before, server, f"{args.seconds:g} s")
        claims.stops(server)
    return claims.exit_code


if __name__ == "__main__":
    sys.exit(main())
