"""Registers a function with PyTorch, and has what the operators' rules share."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

is_profiled = _C._autograd._profiler_enabled

_LIBRARY = torch.library.Library("upsweep", "FRAGMENT")
_AUTOGRAD = _C.DispatchKey.AutogradFunctionality
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# The dispatcher's keys for anything but dense memory on the CPU or with CUDA.
_OTHER_KEYS = ~functools.reduce(
    operator.or_,
    (
        _C.DispatchKeySet(getattr(_C.DispatchKey, name)).raw_repr()
        for name in ("ADInplaceOrView", "AutocastCPU", "AutocastCUDA", "AutogradCPU", "CPU", "CUDA")
    ),
)


class Operator:
    """Calling it also serves `torch.func.grad`. Its rule for vmap must call `registered`."""

    def __init__(
        self,
        schema: str,
        run: Callable[..., Any],
        fake: Callable[..., Any],
        vmap: Callable[..., Any],
    ) -> None:
        def without_elements(x: Tensor, *others: Any) -> Any:
            # One meta operand sends a call here, and x's device would get unwritten memory.
            if not x.is_meta and any(isinstance(each, Tensor) and each.is_meta for each in others):
                raise RuntimeError(f"upsweep: x is on {x.device}, but another operand is on meta")
            return fake(x, *others)

        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
        self.registered = getattr(torch.ops.upsweep, name).default
        self._run = run
        self._recorded = self._under_transforms = self.registered
        torch.library.register_fake(self.registered, without_elements, lib=_LIBRARY)
        torch.library.register_vmap(self.registered, vmap, lib=_LIBRARY)

    def differentiate(self, keep: Callable[..., None], backward: Callable[..., Any]) -> None:
        torch.library.register_autograd(self.registered, backward, setup_context=keep, lib=_LIBRARY)

        def run_and_keep(ctx: Any, *arguments: Any) -> Any:
            keep(ctx, arguments, results := self._run(*arguments))
            return results

        self._recorded = apply_of(_function(forward=run_and_keep, backward=backward))
        # torch.func does not take the function that torch.library makes.
        function = _function(forward=self._forward, setup_context=keep, backward=backward)
        function.generate_vmap_rule = True
        self._under_transforms = function.apply

    def __call__(self, *arguments: Any) -> Any:
        if is_compiling():
            return self.registered(*arguments)
        tensors = [each for each in arguments if isinstance(each, Tensor)]
        if are_plain(*tensors) and not is_profiled():
            if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
                return self._run(*arguments)
            if can_record():
                return self._recorded(*arguments)
        if forward_ad._current_level >= 0:  # The tangents would be dropped.
            raise NotImplementedError("upsweep.torch has no forward-mode gradients")
        if _C._are_functorch_transforms_active():
            return self._under_transforms(*arguments)
        return self.registered(*arguments)

    def _forward(self, *arguments: Any) -> Any:
        return self.registered(*arguments)


def _function(**methods: Callable[..., Any]) -> Any:
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type("Upsweep", (torch.autograd.Function,), members)


def apply_of(function: Any) -> Any:
    """The `apply` that this passes over only looks for torch.func."""
    return super(torch.autograd.Function, function).apply


def can_record() -> bool:
    """Whether autograd would see a call that went through the dispatcher."""
    return not _C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD)


def are_plain(*tensors: Tensor) -> bool:
    """Whether only autograd or a profiler would notice a call that left out the dispatcher."""
    if is_compiling():
        return False
    for x in tensors:
        if type(x) not in _PLAIN_TYPES or _C._dispatch_keys(x).raw_repr() & _OTHER_KEYS:
            return False
    return not (
        forward_ad._current_level >= 0
        or _C._are_functorch_transforms_active()
        or _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._is_tracing()
    )


def require(holds: Tensor, message: str) -> None:
    """On a GPU this does not wait: as for PyTorch's indices, a failure is a device's assertion."""
    torch._assert_async(holds.all(), f"upsweep: {message}")


def refuse_gradient(name: str, x: Tensor | None) -> None:
    """vmap hides that a tensor wants one, so its rules have to ask again."""
    if x is not None and x.requires_grad and torch.is_grad_enabled():
        raise RuntimeError(f"upsweep: this has no gradient for {name}; pass {name}.detach()")


def batch_first(x: Any, dim: int | None, size: int, rank: int = 0) -> Any:
    """Puts vmap's axis first, and then enough of extent 1 for a sample to have the rank."""
    if x is None:
        return None
    x = x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)
    return x[(slice(None), *(None,) * (rank + 1 - x.ndim))]


def one_by_one(
    op: Callable[..., Any], size: int, dims: Sequence[int | None], arguments: Sequence[Any]
) -> tuple[Any, int]:
    """The rule for vmap where an operand cannot differ within one call."""
    results = [
        op(
            *(
                a if dim is None else a.select(dim, i)
                for a, dim in zip(arguments, dims, strict=True)
            )
        )
        for i in range(size)
    ]
    return tuple(map(torch.stack, zip(*results, strict=True))), 0
