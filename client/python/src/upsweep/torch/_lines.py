"""The lines of one scan, as its gradient has to move along them."""

import torch
from torch import Tensor

from upsweep._library import LAGGED, RECURRENCE, REVERSE, SUM
from upsweep.torch._scan import Arguments, scan, shape_of_lines
from upsweep.torch._term import term


class Lines:
    """Earlier and later are in scan order. A tensor "at the starts" has a value for each line."""

    def __init__(self, like: Tensor, arguments: Arguments) -> None:
        self._like, self._arguments = like, arguments
        self._dim, self._length = arguments.dim, like.shape[arguments.dim]
        self.step = -1 if arguments.flags & REVERSE else 1
        self._offsets = arguments.offsets
        if self._offsets is not None:
            self._offsets = self._offsets.to(like.device, non_blocking=True)
        self._is_cut = self._offsets is not None or arguments.resets is not None

    def scan(
        self,
        op: int,
        x: Tensor,
        dtype: torch.dtype,
        coefficient: Tensor | float = 0.0,
        *,
        flags: int = 0,
        init: Tensor | None = None,
        backwards: bool = False,
    ) -> Tensor:
        a = self._arguments
        resets = self.ends() if backwards and a.resets is not None else a.resets
        flags |= REVERSE if backwards == (self.step > 0) else 0
        factors = (coefficient, 0.0) if isinstance(coefficient, Tensor) else (None, coefficient)
        return scan(x, factors[0], init, a.offsets, resets, op, a.dim, flags, factors[1], dtype)[0]

    def adjoint(self, grad: Tensor, carried: Tensor, dtype: torch.dtype) -> Tensor:
        """The gradient of each running value, given how much each depends on the one before."""
        carried = carried if carried.is_floating_point() else carried.to(dtype)
        return self.scan(RECURRENCE, grad, dtype, carried, flags=LAGGED, backwards=True)

    def later(self, x: Tensor, dtype: torch.dtype, scale: Tensor | None = None) -> Tensor:
        """scale[i] * x[i + 1], and 0 at a line's end."""
        shifted = term(x, scale, dtype, dim=self._dim, lag=self.step)
        return shifted.masked_fill(self.ends(), 0) if self._is_cut else shifted

    def times_earlier(
        self, scale: Tensor, values: Tensor, start: Tensor | float, dtype: torch.dtype
    ) -> Tensor:
        """scale[i] * values[i - 1], with `start` before each line."""
        fill = 0 if isinstance(start, Tensor) else start
        result = term(values, scale, dtype, dim=self._dim, lag=-self.step, fill=fill)
        if not isinstance(start, Tensor):
            if not self._is_cut:
                return result
            start = scale.new_full((), start)
        start = self._per_line(start)
        if self._offsets is not None:
            start = start.index_select(self._dim, self._segments())
        if self._is_cut:
            return term(start.expand(scale.shape), scale, dtype).where(self._starts(), result)
        first = 0 if self.step > 0 else self._length - 1
        edge = term(start, scale.narrow(self._dim, first, 1), dtype)
        result.narrow(self._dim, first, 1).copy_(edge)
        return result

    def ends(self) -> Tensor:
        return self._bounds(-self.step)

    def at_starts(self, x: Tensor) -> Tensor:
        """An empty line has 0. With resets, so has each element that starts none."""
        x = x.expand(self._like.shape)
        if self._arguments.resets is not None:
            return x.where(self._starts(), 0)
        if self._offsets is None:
            return x.narrow(self._dim, 0 if self.step > 0 else self._length - 1, 1)
        firsts = self._offsets[:-1] if self.step > 0 else self._offsets[1:] - 1
        found = x.index_select(self._dim, firsts.clamp(0, self._length - 1))
        return found.where(self._along(self._offsets.diff() > 0), 0)

    def init_at_starts(self, init: Tensor) -> Tensor:
        return (
            init.expand(self._like.shape)
            if self._arguments.resets is not None
            else self._per_line(init)
        )

    def without_initial(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Splits a result of include_initial into its elements' part, and that at the starts."""
        dim, length, ahead = self._dim, self._length, self.step > 0
        if self._offsets is None:
            return x.narrow(dim, int(ahead), length), x.narrow(dim, 0 if ahead else length, 1)
        bounds = self._offsets[:-1] if ahead else self._offsets[1:]
        starts = bounds + torch.arange(bounds.shape[0], device=x.device)
        elements = self._positions() + self._segments() + int(ahead)
        return x.index_select(dim, elements), x.index_select(dim, starts)

    def own_indices(self) -> Tensor:
        """The index that a running extreme has where it is the element itself."""
        positions = self._positions()
        if self._offsets is not None:
            positions = positions - self._offsets[self._segments()]
        return self._along(positions)

    def sum_for_init(self, at_starts: Tensor, init: Tensor) -> Tensor:
        if init.numel() == 1:
            return sum_to(at_starts, init.reshape(())).reshape(init.shape)
        return sum_to(at_starts.squeeze(self._dim) if self._offsets is None else at_starts, init)

    def _per_line(self, start: Tensor) -> Tensor:
        start = start.reshape(()) if start.numel() == 1 else start
        start = start.expand(shape_of_lines(self._like, self._dim, self._offsets))
        return start.unsqueeze(self._dim) if self._offsets is None else start

    def _starts(self) -> Tensor:
        return self._bounds(self.step)

    def _bounds(self, step: int) -> Tensor:
        """Flags the first element of each line, for one who goes by steps of 1 or of -1."""
        positions, resets = self._positions(), self._arguments.resets
        if self._offsets is not None:
            segments = self._segments()
            bounds = self._offsets[segments] if step > 0 else self._offsets[segments + 1] - 1
            return self._along(positions == bounds)
        first = self._along(positions == (0 if step > 0 else self._length - 1))
        if resets is None:
            return first
        flags = self._aligned(resets.bool())
        return first | (flags if step == self.step else flags.roll(step, self._dim))

    def _segments(self) -> Tensor:
        assert self._offsets is not None
        return torch.searchsorted(self._offsets.contiguous(), self._positions(), right=True) - 1

    def _positions(self) -> Tensor:
        return torch.arange(self._length, device=self._like.device)

    def _along(self, line: Tensor) -> Tensor:
        return self._aligned(line[(..., *(None,) * (self._like.ndim - 1 - self._dim))])

    def _aligned(self, x: Tensor) -> Tensor:
        return x[(None,) * (self._like.ndim - x.ndim)]


def add(x: Tensor, y: Tensor) -> Tensor:
    """In f64. PyTorch's sum may flush subnormals."""
    pair = torch.stack([term(each, None, torch.float64).flatten() for each in (x, y)])
    return scan(pair, None, None, None, None, SUM, 0, 0, 0.0, pair.dtype)[0][1].reshape(x.shape)


def sum_to(x: Tensor, like: Tensor) -> Tensor:
    """The gradient of broadcasting `like`. PyTorch's sum has an order of its own on each device."""
    shape = (1,) * (x.ndim - like.ndim) + tuple(like.shape)
    axes = [dim for dim in range(x.ndim) if shape[dim] == 1 and x.shape[dim] != 1]
    for dim in axes:
        dtype = like.dtype if dim == axes[-1] else torch.float64
        if x.shape[dim] == 0:
            x = x.sum(dim, keepdim=True)
        else:
            x = scan(x, None, None, None, None, SUM, dim, REVERSE, 0.0, dtype)[0].narrow(dim, 0, 1)
    # A view would keep all the running sums alive.
    return (x if not axes and x.dtype == like.dtype else term(x, None, like.dtype)).reshape(
        like.shape
    )
