"""Drawdown and an exponentially weighted mean, down a table of prices that has gaps."""

import numpy as np
import numpy.typing as npt

import upsweep

Table = npt.NDArray[np.float64]


def drawdown(client: upsweep.Client, prices: Table) -> Table:
    """How far each price is below the highest so far, as a fraction of that."""
    peaks = client.cummax(prices, axis=0, skip_nan=True).values
    return 1 - prices / peaks


def trend(client: upsweep.Client, prices: Table, span: int) -> Table:
    return client.ewma(prices, alpha=2 / (span + 1), axis=0)


def make_prices() -> Table:
    """Ten years of trading days for five assets, with a hundredth of the quotes missing."""
    random = np.random.default_rng(0)
    prices = 100 * np.exp(random.normal(0.0003, 0.01, (2520, 5)).cumsum(axis=0))
    return np.where(random.random(prices.shape) < 0.01, np.nan, prices)


if __name__ == "__main__":
    prices = make_prices()
    with upsweep.local() as client:
        print("worst drawdown:", np.nanmax(drawdown(client, prices), axis=0).round(3))
        print("20-day mean at the end:", trend(client, prices, 20)[-1].round(2))
