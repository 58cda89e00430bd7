"""Discounted returns of a rollout in which episodes end at any step."""

import numpy as np
import numpy.typing as npt

import upsweep

Floats = npt.NDArray[np.float32]
Flags = npt.NDArray[np.bool_]


def discounted_returns(
    client: upsweep.Client, rewards: Floats, ended: Flags, next_values: Floats, discount: float
) -> Floats:
    """`next_values` estimates what follows each environment's last step."""
    # G[t] = reward[t] + a[t] * G[t+1], where a is 0 at an episode's end.
    return client.recurrence(rewards, discount * ~ended, axis=0, reverse=True, init=next_values)


def make_rollout() -> tuple[Floats, Flags, Floats]:
    """2,048 steps of 256 environments."""
    random = np.random.default_rng(0)
    rewards = random.random((2048, 256), np.float32)
    return rewards, random.random(rewards.shape) < 0.005, 30 * random.random(256, np.float32)


if __name__ == "__main__":
    with upsweep.local() as client:
        returns = discounted_returns(client, *make_rollout(), discount=0.99)
    print(f"mean return from the first step: {returns[0].mean():.2f}")
