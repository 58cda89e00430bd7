"""upsweep.torch's scans and their gradients, against a serial loop, PyTorch and the server."""

import functools
import math

import pytest
from serial import NAMES, Case, assert_bits, needs_gpu, on_each_device, torch, ut
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

close = functools.partial(assert_close, equal_nan=True, check_device=False)


@on_each_device
@pytest.mark.parametrize("name", NAMES)
def test_results_and_gradients_are_a_serial_loops(where, name):
    for seed in range(NAMES.index(name), 1400, len(NAMES)):
        case = Case(seed, where)
        close(
            case.gradients(case),
            case.gradients(case.serially),
            msg=lambda text, case=case: f"{text}\n{case}",
        )


@on_each_device
@pytest.mark.parametrize("name", NAMES)
def test_first_and_second_gradients_are_those_of_differences(where, name):
    for seed in range(NAMES.index(name), 140, len(NAMES)):
        case = Case(seed, where, longest=4, gaps=False)

        def finite(*tensors, case=case):
            return case(*tensors).nan_to_num(0, 0, 0)

        tensors = tuple(case.tensors.values())
        assert torch.autograd.gradcheck(finite, tensors, fast_mode=True), case
        assert torch.autograd.gradgradcheck(finite, tensors, fast_mode=True), case


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", NAMES[:5])
def test_long_lines_of_any_strides_are_as_in_pytorch(where, dtype, name):
    generator = torch.Generator().manual_seed(0)
    base = torch.randn(3, 40_000, generator=generator)
    base = (1 + base / 1000 if name == "cumprod" else base).to(where, dtype)
    for x, dim in ((base, 1), (base.T, 0), (base[:, 1::2], -1), (base[:1].expand(5, -1), 0)):
        ours, theirs = x.detach().requires_grad_(), x.cpu().double().requires_grad_()
        result, expected = getattr(ut, name)(ours, dim), getattr(torch, name)(theirs, dim)
        if name in ("cummax", "cummin"):
            assert torch.equal(result.indices.cpu(), expected.indices)
            result, expected = result.values, expected.values
        weights = torch.rand(x.shape, generator=generator).to(dtype)
        result.backward(weights.to(where))
        expected.backward(weights.double())
        epsilon = max(torch.finfo(dtype).eps, 1e-10)
        close(result, expected.to(dtype), rtol=2 * epsilon, atol=2 * epsilon)
        # A gradient is made from the rounded results.
        close(ours.grad, theirs.grad.to(dtype), rtol=16 * epsilon, atol=16 * epsilon)


@on_each_device
def test_the_gradient_of_a_product_at_zeros_and_past_overflow(where):
    def gradient(*values):
        x = torch.tensor(values, device=where, requires_grad=True)
        return torch.autograd.grad(ut.cumprod(x, 0)[-1], x)[0].tolist()

    assert gradient(2.0, 0.0, 3.0) == [0, 6, 0]
    assert gradient(2.0, 0.0, 3.0, 0.0) == [0, 0, 0, 0]
    assert gradient(2.0**-100, 2.0**-20, 2.0**100, 2.0**100)[1:] == [2.0**100, 2.0**-20, 2.0**-20]
    assert gradient(0.0, *[2.0**100] * 20)[1:] == [0] * 20


@on_each_device
def test_gradients_that_have_no_memory_of_their_own(where):
    x = torch.tensor([2.0, 3.0], device=where, requires_grad=True)
    batched = torch.eye(2, device=where)
    (rows,) = torch.autograd.grad(ut.cumsum(x, 0), x, batched, is_grads_batched=True)
    assert rows.tolist() == [[1, 0], [1, 1]]
    assert torch.autograd.grad(ut.cumsum(x, 0).sgn().sum(), x)[0].tolist() == [0, 0]


@on_each_device
def test_masked_logits_get_no_gradient(where):
    x = torch.tensor([-math.inf, -math.inf, 0, -math.inf, 0], device=where, requires_grad=True)
    ut.logcumsumexp(x, 0)[2:].sum().backward()
    close(x.grad, torch.tensor([0, 0, 2.5, 0, 0.5]))


@on_each_device
@pytest.mark.parametrize("last", [math.nan, math.inf])
@pytest.mark.parametrize("name", NAMES)
def test_an_exclusive_scans_last_element_has_no_effect_on_gradients(where, name, last):
    def gradients(last, **options):
        x, a = (torch.tensor([3, 2, last] * 2, device=where, requires_grad=True) for _ in range(2))
        parameter = {"recurrence": [a], "ewma": [0.5]}.get(name, [])
        y = getattr(ut, name)(x, *parameter, 0, exclusive=True, **options)
        y = y[0] if isinstance(y, tuple) else y
        return torch.autograd.grad(y, (x, a), torch.ones_like(y), materialize_grads=True)

    for cut in ({"offsets": [0, 3, 6]}, {"resets": torch.arange(6, device=where) == 3}):
        close(gradients(last, **cut), gradients(1.0, **cut))


@on_each_device
def test_a_narrow_x_does_not_narrow_the_other_gradients(where):
    x = torch.linspace(0, 1, 9, dtype=torch.bfloat16, device=where)
    a, init = (
        torch.tensor(each, dtype=torch.float64, device=where, requires_grad=True)
        for each in (0.9, 0.3)
    )
    assert torch.autograd.gradcheck(
        lambda a, init: ut.recurrence(x, a, 0, init=init, dtype=torch.float64), (a, init), rtol=0
    )
    ut.cumsum(x.new_zeros(70_001).half(), 0, init=init, dtype=torch.float32).sum().backward()
    assert init.grad == 70_001


@on_each_device
@pytest.mark.parametrize("cut", ["offsets", "resets"])
def test_a_lines_gradient_has_the_bits_that_it_has_alone(where, cut):
    generator = torch.Generator().manual_seed(0)
    x, a, weights = (torch.rand(20_000, generator=generator).to(where) for _ in range(3))
    weights[-1] = weights[0] = math.nan
    cuts = {"offsets": [0, 77, 19_000, 20_000], "resets": torch.zeros_like(x, dtype=torch.bool)}
    cuts["resets"][[77, 19_000]] = True

    def gradients(part, **options):
        own = [each[part].clone().requires_grad_() for each in (x, a)]
        return torch.autograd.grad(ut.recurrence(*own, 0, **options), own, weights[part])

    middle = slice(77, 19_000)
    for whole, alone in zip(
        gradients(slice(None), **{cut: cuts[cut]}), gradients(middle), strict=True
    ):
        assert_bits(whole[middle], alone)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_that_have_gradients_have_the_same_bits(where, dtype):
    for seed in range(NAMES.index("recurrence"), 420, len(NAMES)):
        case = Case(seed, where, dtype, 9000)
        tensors = list(case.tensors.values())
        result = case(*tensors)
        weights = torch.linspace(-1, 1, result.numel()).reshape(result.shape).to(result)
        twice = (
            torch.autograd.grad(result, tensors, weights, retain_graph=True, create_graph=again)
            for again in (False, True)
        )
        for pair in zip(*twice, strict=True):
            assert_bits(*pair)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [33, 63, 64, 100, 1057, 4095])
def test_an_rnns_gradients_on_a_gpu_have_the_cpus_bits(length, reverse, dtype):
    generator = torch.Generator().manual_seed(length)
    x, a, weights = (torch.rand(150, length, generator=generator).to(dtype) for _ in range(3))

    def gradients(where, a):
        own = [each.to(where).expand_as(x).detach().requires_grad_() for each in (x, a)]
        return torch.autograd.grad(ut.recurrence(*own, 1, reverse=reverse), own, weights.to(where))

    for coefficients in (a, a[0], a[:, :1]):
        for pair in zip(
            gradients("cuda", coefficients), gradients("cpu", coefficients), strict=True
        ):
            assert_bits(*pair)


@on_each_device
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(3, 5), (5,), (3, 1)])
def test_a_linear_rnn_has_first_and_second_gradients(where, reverse, shape):
    generator = torch.Generator().manual_seed(1)
    tensors = tuple(
        torch.rand(each, generator=generator, dtype=torch.float64).to(where).requires_grad_()
        for each in ((3, 5), shape)
    )
    scan = functools.partial(ut.recurrence, dim=1, reverse=reverse)
    assert torch.autograd.gradcheck(scan, tensors)
    assert torch.autograd.gradgradcheck(scan, tensors)


def test_a_checkpointed_rnn_may_be_profiled_in_its_backward_alone():
    x, a = (torch.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
    loss = checkpoint(lambda: ut.recurrence(x, a, 0).square().sum(), use_reentrant=False)
    with torch.autograd.profiler.profile():
        loss.backward()
    assert (x.grad.tolist(), a.grad.tolist()) == ([18, 8], [0, 8])


def test_an_rnn_that_gets_no_gradient_gives_none():
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, y: y.clone())
        backward = staticmethod(lambda ctx, grad: None)

    x, a = (torch.ones(3, requires_grad=True) for _ in range(2))
    Stop.apply(ut.recurrence(x, a, 0)).sum().backward()
    assert x.grad is a.grad is None


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_gradients_have_the_same_bits_on_both_devices(dtype):
    for seed in range(280):
        cpu, gpu = (
            Case(seed, where, dtype, 20_000 if seed % 3 else 70) for where in ("cpu", "cuda")
        )
        for ours, theirs in zip(cpu.gradients(cpu), gpu.gradients(gpu), strict=True):
            assert_bits(ours, theirs)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_have_the_servers_bits(server, where, dtype):
    import upsweep

    with upsweep.connect(server.address, device="cpu") as client, torch.no_grad():
        for seed in range(70):
            case = Case(seed, where, dtype, 12_000)
            x, a, init = (case.tensors.get(name) for name in ("x", "a", "init"))
            parameter = {"recurrence": [0.7 if a is None else a.detach()], "ewma": [0.3]}.get(
                case.name, []
            )
            init = (
                None
                if init is None
                else init.detach().expand(case.lines if init.numel() > 1 else init.shape)
            )
            served = getattr(client, case.name)(
                x.detach(), *parameter, case.dim, init=init, **case.options
            )
            assert_bits(
                case(*case.tensors.values()), served[0] if isinstance(served, tuple) else served
            )


@on_each_device
def test_empty_and_scalar_tensors(where):
    for name in NAMES[:5]:
        for shape in ((), (0,), (2, 0), (0, 2)):
            x = torch.ones(shape, device=where, requires_grad=True)
            ours, theirs = getattr(ut, name)(x, 0), getattr(torch, name)(x, 0)
            close(
                tuple(ours) if isinstance(ours, tuple) else ours,
                tuple(theirs) if isinstance(ours, tuple) else theirs,
            )
            (ours[0] if isinstance(ours, tuple) else ours).sum().backward()
            close(x.grad, torch.ones(shape))
    init = torch.ones(2, device=where, requires_grad=True)
    ut.cumprod(torch.ones(2, 0, device=where), 1, init=init, include_initial=True).sum().backward()
    assert init.grad.tolist() == [1, 1]


@on_each_device
def test_mixed_types_get_gradients_of_their_own(where):
    x = torch.tensor([1, 2, 4], device=where)
    a = torch.tensor(0.5, dtype=torch.bfloat16, requires_grad=True)
    init = torch.tensor([8.0], device=where, requires_grad=True)
    result = ut.recurrence(x, a, 0, init=init)
    assert result.tolist() == [5, 4.5, 6.25]
    result[-1].backward()
    assert_bits(a.grad, torch.tensor(9, dtype=torch.bfloat16))
    assert_bits(init.grad, torch.tensor([0.125]))
