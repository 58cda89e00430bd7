"""upsweep.torch with the rest of PyTorch: its checks, transforms, streams, modes and errors."""

import math
import subprocess
import sys

import numpy as np
import pytest
from serial import NAMES, Case, assert_bits, needs_gpu, on_each_device, torch, ut
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode


def everything(x, flags, offsets, keys):
    """A call of each kind, none of which may wait for a GPU. x has two axes."""
    weights = x.detach().abs()
    return (
        *(getattr(ut, name)(x, 1, resets=flags) for name in ("cumsum", "logcumsumexp")),
        *ut.cummax(x, 0, reverse=True),
        ut.cumprod(x, 1, offsets=offsets, exclusive=True),
        ut.recurrence(x, x.flip(1), 1, init=x[:, 0]),
        ut.ewma(x, 0.25, 0, init=1.0, adjust=True),
        ut.cumsum(keys.long(), 0, wrap=True),
        ut.cumsum(keys, 0),
        *ut.histogram(x, 7, weights=weights, per_row=True),
        ut.bincount(keys, length=5),
        ut.quantile(x.detach(), 0.3, 1, method="inverted_cdf", weights=weights),
    )


def with_gradient(function, x, *others):
    x = x.detach().requires_grad_()
    results = function(x, *others)
    wanted = [each for each in results if each.requires_grad]
    # Two terms have one sum, whatever the order in which they are added.
    grads = [
        torch.autograd.grad(each, x, torch.ones_like(each), retain_graph=True)[0]
        for each in wanted[:4]
    ]
    return [each.detach() for each in (*results, *grads)]


def operands(where, seed=0, length=9000):
    generator = torch.Generator().manual_seed(seed)
    x = torch.rand(3, length, generator=generator) * 2 - 1
    flags = torch.rand(3, length, generator=generator) < 0.01
    keys = torch.randint(0, 5, (length,), generator=generator, dtype=torch.int32)
    return [each.to(where) for each in (x, flags, torch.tensor([0, 5 + seed, length]), keys)]


def assert_all_bits(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_bits(ours, theirs)


class Recorded(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "upsweep":
            self.calls.append((function, arguments))
        return function(*arguments, **(keywords or {}))


@on_each_device
def test_each_operator_passes_opcheck(where):
    with Recorded() as recorded:
        for seed in range(21):
            case = Case(seed, where, gaps=False)
            case.options["skip_nan"] = False
            if case.name == "ewma":  # opcheck takes NaN for a difference.
                case.tensors.setdefault("init", torch.ones((), device=where, requires_grad=True))
            case(*case.tensors.values())
        x = torch.rand(2, 5, device=where, requires_grad=True)
        torch.autograd.grad(ut.logcumsumexp(x, 1).sum(), x, create_graph=True)
        x = x.detach()
        ut.histogram(x, [0, 0.5, 1], weights=x)
        ut.histogram(x, 3, per_row=True)
        ut.quantile(x, [0.1, 0.5], 0)
    assert {function.name() for function, _ in recorded.calls} == {
        f"upsweep::{name}" for name in ("scan", "term", "histogram", "quantile")
    }
    for function, arguments in recorded.calls:
        leaves = [
            a.detach().requires_grad_(a.requires_grad) if torch.is_tensor(a) else a
            for a in arguments
        ]
        torch.library.opcheck(function, tuple(leaves))


@on_each_device
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_whole_graph_compiles(where, backend):
    def chosen(x, flags, offsets, keys):
        if backend == "aot_eager":
            return *everything(x, flags, offsets, keys), ut.bincount(keys)
        return ut.recurrence(x, x.flip(1), 1, resets=flags), ut.quantile(x.detach(), [0.5, 1])

    torch.compiler.reset()
    compiled = torch.compile(
        chosen, fullgraph=True, backend=backend, dynamic=backend == "aot_eager"
    )
    for length in (100, 333) if backend == "aot_eager" else (100,):
        given = operands(where, length=length)
        assert_all_bits(compiled(*given), chosen(*given))
        grads = []
        for function in (compiled, chosen):
            x = given[0].detach().requires_grad_()
            sum(each.sum() for each in function(x, *given[1:]) if each.requires_grad).backward()
            grads.append(x.grad)
        assert_close(*grads)


@on_each_device
@pytest.mark.parametrize("name", NAMES)
def test_vmap_is_a_loop(where, name):
    for seed in range(NAMES.index(name), 420, len(NAMES)):
        case = Case(seed, where, gaps=False)
        mapped = (
            [seed // 7 % 3 != i for i in range(len(case.tensors))]
            if len(case.tensors) > 1
            else [True]
        )
        tensors = [
            torch.stack([each, each / 2, -each], -1).detach() if is_mapped else each.detach()
            for each, is_mapped in zip(case.tensors.values(), mapped, strict=True)
        ]
        samples = [
            [t[..., i] if m else t for t, m in zip(tensors, mapped, strict=True)] for i in range(3)
        ]
        dims = tuple(-1 if each else None for each in mapped)
        assert_bits(
            torch.vmap(case, dims)(*tensors), torch.stack([case(*each) for each in samples])
        )

        def loss(*tensors, case=case):
            return case(*tensors).nan_to_num(0, 0, 0).square().sum()

        numbers = tuple(range(len(tensors)))
        found = torch.vmap(torch.func.grad(loss, numbers), dims)(*tensors)
        for i, sample in enumerate(samples):
            leaves = [each.detach().requires_grad_() for each in sample]
            assert_close(
                [each[i] for each in found], list(torch.autograd.grad(loss(*leaves), leaves))
            )


@on_each_device
def test_vmap_over_every_operand(where):
    samples = [operands(where, seed, 50) for seed in range(3)]
    stacked = [torch.stack(each) for each in zip(*samples, strict=True)]
    expected = zip(*(everything(*each) for each in samples), strict=True)
    assert_all_bits(torch.vmap(everything)(*stacked), map(torch.stack, expected))

    def summaries(x, q):
        return (
            *ut.histogram(x, 4),
            *ut.histogram(x, q),
            *(ut.quantile(x, each, 0) for each in (q, q[0])),
            ut.quantile(x, 0.5),
        )

    q = torch.rand(3, 4, device=where).sort().values
    expected = zip(*(summaries(*each) for each in zip(stacked[0], q, strict=True)), strict=True)
    assert_all_bits(torch.vmap(summaries)(stacked[0], q), map(torch.stack, expected))


@on_each_device
def test_vmap_hides_no_fault(where):
    x = torch.ones(2, 3, device=where)
    for call in (
        lambda row: ut.cumsum(row, 0, init=x[:, 0]),
        lambda row: ut.cumsum(row, 0, resets=x > 0),
        lambda row: ut.recurrence(row, x, 0),
    ):
        with pytest.raises(RuntimeError, match="does not broadcast"):
            torch.vmap(call)(x)
    for call in (lambda row: ut.quantile(row, 0.5), lambda row: ut.histogram(row, weights=row)):
        with pytest.raises(RuntimeError, match="no gradient"):
            torch.vmap(call)(x.clone().requires_grad_())


@on_each_device
def test_bincount_takes_unsigned_samples_and_mapped_weights(where):
    keys, weights = torch.tensor([2, 0, 2], device=where), torch.eye(3, device=where)[:2]
    assert ut.bincount(keys.to(torch.uint16)).tolist() == [1, 0, 2]
    assert torch.vmap(ut.bincount, (None, 0))(keys, weights).tolist() == [[0, 0, 1], [1, 0, 0]]


@on_each_device
def test_any_exact_number_serves(where):
    x = torch.tensor([1, 2], device=where)
    for init in (3.0, np.int64(3), np.float32(3)):
        assert ut.cumsum(x, np.int64(0), init=init).tolist() == [4, 6]
    assert ut.cummin(x, 0, init=1, dtype=torch.uint64).values.tolist() == [1, 1]
    assert ut.histogram(x, np.int64(2)).hist.tolist() == [1, 1]


@needs_gpu
def test_a_graph_replays_with_new_data():
    given = operands("cuda")
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradient(everything, *given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = with_gradient(everything, *given)
    for seed in (1, 2):
        for old, new in zip(given, operands("cuda", seed), strict=True):
            old.copy_(new)
        graph.replay()
        assert_all_bits(results, with_gradient(everything, *operands("cpu", seed)))


@needs_gpu
def test_a_graph_refuses_what_it_could_not_replay():
    x = torch.ones(4, dtype=torch.int64, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        ut.cumsum(x, 0, wrap=True)
        with pytest.raises(RuntimeError, match="ask for wrap"):
            ut.cumsum(x, 0)
        with pytest.raises(RuntimeError, match="offsets: in a CUDA graph"):
            ut.cumsum(x, 0, offsets=[0, 4], wrap=True)


@needs_gpu
def test_work_follows_a_side_stream_and_waits_for_nothing():
    given, stream = operands("cuda"), torch.cuda.Stream()
    expected = with_gradient(everything, *given)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        with_gradient(everything, *given)  # PyTorch's pool for the stream fills.
        x = torch.zeros_like(given[0])
        torch.cuda._sleep(2 * 10**9)
        slept = stream.record_event()
        results = with_gradient(everything, x.copy_(given[0]), *given[1:])
        assert not slept.query()
    stream.synchronize()
    assert_all_bits(results, expected)


@on_each_device
def test_under_deterministic_algorithms(where):
    expected = with_gradient(everything, *operands("cpu"))
    torch.use_deterministic_algorithms(True)
    try:
        assert_all_bits(with_gradient(everything, *operands(where)), expected)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_subnormals_survive_the_callers_flushing(dtype):
    tiny = torch.finfo(dtype).smallest_normal / 2**21
    steps = torch.arange(1, 2**20 + 1, dtype=torch.float64)
    x, sums = (torch.full_like(steps, tiny)).to(dtype), (steps * tiny).to(dtype)
    edges = torch.tensor([0, tiny, 2 * tiny], dtype=torch.float64)
    ones = torch.ones(2, dtype=dtype, requires_grad=True)
    assert torch.set_flush_denormal(True)
    try:
        found = ut.cumsum(x, 0), ut.quantile(x, 0.5), ut.histogram(x, edges).hist
        (grad,) = torch.autograd.grad(ut.cumprod(ones, 0), ones, x[:2])
        still_flushes = not (x[:1] * 1).view(torch.uint8).any()
    finally:
        torch.set_flush_denormal(False)
    assert still_flushes
    assert_all_bits((*found, grad), (sums, x[0], torch.tensor([0, 2**20]), sums[[1, 0]]))


def test_edges_and_start_values_survive_the_callers_flushing():
    tiny = torch.tensor([0, 1e-40, 2e-40])
    gaps = torch.tensor([1, *[math.nan] * 1030, 1], dtype=torch.float64, requires_grad=True)
    init = torch.ones((), requires_grad=True)

    def results():
        return (
            *ut.histogram(tiny, tiny),
            *torch.autograd.grad(ut.cumsum(tiny, 0, init=init, exclusive=True), init, tiny.flip(0)),
            *torch.autograd.grad(ut.ewma(gaps, 0.5, 0)[-1], gaps),
        )

    expected = results()
    assert torch.set_flush_denormal(True)
    try:
        found = results()
    finally:
        torch.set_flush_denormal(False)
    assert_all_bits(found, expected)


def test_inference_mode_records_nothing_and_a_profile_names_the_operators():
    x = torch.nn.Parameter(torch.ones(3))
    with torch.inference_mode(), torch.enable_grad():
        assert not ut.cumsum(x, 0).requires_grad
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ut.recurrence(x, x, 0).sum().backward()
        assert ut.histogram(x, True).hist.tolist() == [3]
    assert x.grad.tolist() == [3, 4, 3]
    assert {"upsweep::scan", "upsweep::histogram"} <= {event.name for event in profile.events()}


def test_it_loads_no_grpc_and_works_in_a_forked_worker():
    code = """
import os, sys, torch
import upsweep.torch as ut
assert ut.cumsum(torch.ones(1 << 20), 0)[-1] == 1 << 20
assert "grpc" not in sys.modules and "cygrpc" not in open("/proc/self/maps").read()
rows = torch.utils.data.DataLoader(
    torch.ones(2, 3), None, num_workers=1, multiprocessing_context="fork",
    collate_fn=lambda row: ut.cumsum(row, 0),
)
print([row.tolist() for row in rows])
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert printed.stdout == "[[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]]\n", printed.stderr


def test_the_library_exports_only_its_interface():
    from upsweep._runtime import find

    listed = subprocess.check_output(
        ["nm", "-D", "--defined-only", find("libupsweep.so")], text=True
    )
    assert {line.split()[-1][:7] for line in listed.splitlines()} == {"Upsweep"}


@on_each_device
def test_integers_overflow_only_if_asked_to(where):
    x = torch.tensor([[1, 1], [2**62, 2**62]], device=where)
    with pytest.raises(RuntimeError, match="the sum does not fit i64 at position 1 of line 1"):
        ut.cumsum(x, 1)
    with pytest.raises(RuntimeError, match="at position 0 of line 1"):
        ut.cumsum(x.flatten(), 0, offsets=[0, 2, 4], reverse=True)
    with pytest.raises(RuntimeError, match="the prod does not fit i8 at position 2 of line 0"):
        ut.cumprod(x.new_full((3,), 12), 0, dtype=torch.int8, resets=x.new_tensor([0, 1, 0]))
    assert_bits(ut.cumsum(x, 1, wrap=True), x.cumsum(1))
    for dtype in (torch.bool, torch.uint8, torch.int32):
        assert_bits(ut.cumsum(x.to(dtype), 0, init=3), x.to(dtype).cumsum(0) + 3)


BAD = {
    "dim 2 is out of range": (IndexError, lambda x: ut.cumsum(x, 2)),
    "dim must be an integer": (TypeError, lambda x: ut.cumsum(x, 1.0)),
    "dtype must be a torch.dtype": (TypeError, lambda x: ut.cumsum(x, 0, dtype=float, init=1)),
    "x must be a Tensor": (TypeError, lambda x: ut.recurrence([1], x[0, 0].cpu(), 0)),
    "on meta": (RuntimeError, lambda x: ut.recurrence(x, x.to("meta"), 0)),
    "True or False": (TypeError, lambda x: ut.cumsum(x, 0, reverse="no")),
    "revers": (TypeError, lambda x: ut.cumsum(x, 0, revers=True)),
    "its type must be": (RuntimeError, lambda x: ut.cumsum(x.cfloat(), 0)),
    "it has 9 axes": (RuntimeError, lambda x: ut.cumsum(x[(None,) * 7], 0)),
    "alpha: 0 must be above 0": (RuntimeError, lambda x: ut.ewma(x, 0, 0)),
    "alpha must be a number": (TypeError, lambda x: ut.ewma(x, x[0, 0], 0)),
    "does not broadcast": (RuntimeError, lambda x: ut.recurrence(x, x.T, 0)),
    "resets: shape": (RuntimeError, lambda x: ut.cumsum(x, 0, resets=x.T > 0)),
    "broadcast to the lines": (RuntimeError, lambda x: ut.cumsum(x, 1, init=x[0])),
    "init: it is f32": (RuntimeError, lambda x: ut.cumsum(x.long(), 0, init=x[0])),
    "cannot hold 0.5": (RuntimeError, lambda x: ut.cumsum(x.long(), 0, init=0.5)),
    "cannot hold -1": (RuntimeError, lambda x: ut.cummax(x.long().to(torch.uint64), 0, init=-1)),
    "the last is 9": (RuntimeError, lambda x: ut.cumsum(x, 0, offsets=[0, 9])),
    "offsets must hold integers": (TypeError, lambda x: ut.cumsum(x, 0, offsets=[0, 1.5, 2])),
    "only one of": (RuntimeError, lambda x: ut.cumsum(x, 0, offsets=[0, 2], resets=x > 0)),
    "bins: there are 1099511627776": (RuntimeError, lambda x: ut.histogram(x, 2**40)),
    "bins must be an integer": (TypeError, lambda x: ut.histogram(x, "auto")),
    "range must be two numbers": (RuntimeError, lambda x: ut.histogram(x, 2, (1,))),
    "x must not be negative": (RuntimeError, lambda x: ut.bincount(-x[0].long())),
    "length must not be negative": (RuntimeError, lambda x: ut.bincount(x[0].long(), length=-1)),
    "less than the 1 before it": (RuntimeError, lambda x: ut.histogram(x, [1, 0])),
    "q: 2 must be from 0 to 1": (RuntimeError, lambda x: ut.quantile(x, 2)),
    "only with the method": (RuntimeError, lambda x: ut.quantile(x, 0.5, weights=x)),
    "no gradient for x": (RuntimeError, lambda x: ut.quantile(x.requires_grad_(), 0.5)),
    "x must hold integers": (RuntimeError, lambda x: ut.bincount(x[0])),
    "forward-mode": (
        NotImplementedError,
        lambda x: torch.func.jvp(lambda x: ut.cumsum(x, 0), (x,), (x,)),
    ),
}


@on_each_device
@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_an_exception_that_names_its_cause(where, cause):
    kind, call = BAD[cause]
    with pytest.raises(kind, match=cause):
        call(torch.ones(2, 3, device=where))


def test_faults_that_only_the_data_shows():
    with pytest.raises(RuntimeError, match="too narrow for 10 bins"):
        ut.histogram(torch.tensor([1e300], dtype=torch.float64))
    with pytest.raises(RuntimeError, match="weights must not be negative"):
        ut.quantile(torch.ones(2), 0.5, method="inverted_cdf", weights=-torch.ones(2))


@needs_gpu
def test_bad_offsets_on_a_gpu_are_a_devices_assertion():
    code = """
import torch, upsweep.torch as ut
print(ut.cumsum(torch.ones(4).cuda(), 0, offsets=torch.tensor([0, 1 << 40, 4]).cuda()).tolist())
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert (printed.stdout, "assert" in printed.stderr) == ("", True)


@needs_gpu
def test_tensors_on_two_devices_are_refused():
    with pytest.raises(RuntimeError, match="coefficient: it must be on the same device"):
        ut.recurrence(torch.ones(3).cuda(), torch.ones(3), 0)


@needs_gpu
def test_scratch_memory_that_runs_out_is_pytorchs_error():
    x = torch.ones(1, device="cuda")
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (128 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            ut.histogram(x, 1 << 20, weights=x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert ut.histogram(x, 1 << 20, weights=x).hist.sum() == 1


def test_an_allocators_exception_passes_through_the_library(monkeypatch):
    def exhausted(*arguments, **keywords):
        raise torch.OutOfMemoryError("none left")

    x = torch.ones(3)
    monkeypatch.setattr(torch, "UntypedStorage", exhausted)
    with pytest.raises(torch.OutOfMemoryError, match="none left"):
        ut.histogram(x, weights=x)


@on_each_device
def test_histograms_and_quantiles_are_numpys(where):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(4, 3001)), random.integers(0, 9, (4, 3001)).astype(float)
    keys = random.integers(0, 40, 500)
    tx, tw, tk = (torch.from_numpy(each).to(where) for each in (x, weights, keys))

    def same(ours, theirs):
        assert_close(ours, torch.as_tensor(theirs), rtol=1e-14, atol=0, check_device=False)

    for bins, span in ((10, None), (33, (-1, 2)), ([-1, 0, 0.5, 4], None)):
        for options in ({}, {"weights": weights}, {"density": True}):
            own = {name: tw if name == "weights" else value for name, value in options.items()}
            for pair in zip(
                ut.histogram(tx, bins, span, **own),
                np.histogram(x, bins, span, **options),
                strict=True,
            ):
                same(*pair)
    same(ut.histogram(tx.T, 5, (0, 1), absolute=True).hist, np.histogram(abs(x), 5, (0, 1))[0])
    same(ut.histogram(tx, 5, per_row=True).hist, np.stack([np.histogram(row, 5)[0] for row in x]))
    same(ut.bincount(tk), np.bincount(keys))
    same(ut.bincount(tk, tw[0, :500], 50), np.bincount(keys, weights[0, :500], 50))
    same(ut.bincount(tk, length=3), np.bincount(keys)[:3])
    same(ut.bincount(tk[:0]), np.bincount(keys[:0]))
    for method in ("linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf"):
        for q, dim, keep in ((0.3, None, False), ([0, 0.77], 0, True), ([0.5], -1, False)):
            same(
                ut.quantile(tx, q, dim, keep, method=method),
                np.quantile(x, q, dim, method=method, keepdims=keep),
            )
    same(
        ut.quantile(tx, 0.9, 1, method="inverted_cdf", weights=tw),
        np.quantile(x, 0.9, 1, method="inverted_cdf", weights=weights),
    )
    same(ut.quantile(tk, 0.5), np.quantile(keys, 0.5))
    assert ut.quantile(tx.new_tensor([math.nan, 2]), 1, skip_nan=True) == 2
