"""Top-p sampling: how many of a 128k vocabulary's likeliest tokens make up a probability of p."""

import torch

import upsweep


def cut_offs(client: upsweep.Client, logits: torch.Tensor, p: float) -> torch.Tensor:
    probabilities = logits.softmax(dim=-1).sort(dim=-1, descending=True).values
    # A token stays if the likelier ones fall short of p. The sums never step down, and a row's do
    # not depend on its batch, so a request is cut alike whatever it is served with.
    likelier = client.cumsum(probabilities, dim=-1, exclusive=True)
    return (likelier < p).sum(dim=-1)


def make_logits() -> torch.Tensor:
    return 3 * torch.randn(8, 128_256, generator=torch.Generator().manual_seed(0))


if __name__ == "__main__":
    with upsweep.local() as client:
        print("tokens kept at p = 0.9:", cut_offs(client, make_logits(), 0.9).tolist())
