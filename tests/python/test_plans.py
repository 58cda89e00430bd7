"""The client follows the server's plan of a transfer, and leaves all staging to the server."""

import numpy as np
import pytest
from programs import assert_same, start_server
from support import SMALL_LIMITS, whole_numbers

import upsweep
from upsweep._arrays import from_numpy
from upsweep._placement import Flow
from upsweep._steps.histogram.step import HistogramStep
from upsweep._stream import Stream, with_elements
from upsweep.v1.tensor_pb2 import Streamed
from upsweep.v1.transfer_pb2 import TransferRequest

X = whole_numbers((3, 200_000), "f8")
BACKWARDS = np.s_[:, ::-1]


@pytest.fixture(scope="module")
def strict():
    """A step that the client added for staging would be one too many."""
    with start_server("--max-steps=1", *SMALL_LIMITS) as started:
        yield started


@pytest.fixture(params=["streamed", "shared"])
def one_step(request, strict, device):
    options = {"device": device, "transport": request.param, "connections": 2, "timeout": 60}
    with upsweep.connect(strict.address, **options) as connected:
        yield connected


def test_info_lists_the_kinds_of_step(client):
    assert {"scan", "histogram", "copy"} <= set(client.info().kinds)


@pytest.mark.parametrize("order", [1, -1])
def test_the_server_stages_init_offsets_and_broadcast_coefficients(one_step, order):
    reverse, init, factors = order < 0, X[0] + 1, X[1] % 2
    expected, h = np.empty_like(X), init
    for row in range(len(X))[::order]:
        expected[row] = h = factors * h + X[row]
    assert_same(one_step.recurrence(X, factors, 0, init=init, reverse=reverse), expected)

    pairs, offsets = X.reshape(-1, 2), np.arange(0, X.size + 1, 2)
    seen = one_step.scan("sum", X.ravel(), offsets=offsets, totals=True, reverse=reverse)
    assert_same(seen.output, pairs[:, ::order].cumsum(1)[:, ::order].ravel())
    assert_same(seen.totals, pairs.sum(1))


def test_the_server_stages_edges(one_step):
    edges = np.linspace(0, 7, 200_000)
    assert_same(one_step.histogram(X, edges).counts, np.histogram(X, edges)[0])


def test_the_server_stages_samples_whose_range_it_must_find(one_step, monkeypatch):
    x = X * [[1], [2], [3]]
    seen = one_step.histogram(x, 5, weights=X, per_row=True)
    assert_same(seen.hist, [np.histogram(x[row], 5, weights=X[row])[0] for row in range(3)])
    monkeypatch.setattr(HistogramStep, "complete", lambda *_: set())
    for actual, expected in zip(one_step.histogram(x, 5), np.histogram(x, 5), strict=True):
        assert_same(actual, expected)


def test_samples_with_more_channels_than_a_piece_has_elements(one_step):
    weights = np.arange(3.0)
    (seen,) = one_step.channel_histograms(X, 4, (0, 8), channels=[70_000], weights=weights)
    assert_same(seen.hist, np.histogram(X[:, 70_000], 4, (0, 8), weights=weights)[0])


def test_streamed_operands_beside_a_resident_input(one_step):
    x = X.ravel()
    with one_step.put(x) as resident:
        assert_same(one_step.histogram(resident, 7, weights=x)[0], np.histogram(x, 7, weights=x)[0])
        one_step.recurrence(resident[:-1], np.ones(len(x) - 1), out=resident[1:])
        assert_same(one_step.read(resident[1:]), x[:-1].cumsum())


def test_one_feed_follows_another_in_the_other_direction(carrier):
    forward = carrier.cumsum(carrier.lazy(X), 1)
    backward = carrier.recurrence(carrier.lazy(X), np.ones_like(X), 1, reverse=True)
    both = carrier.cumsum(forward, 1, reverse=True)
    expected = X.cumsum(1), X[BACKWARDS].cumsum(1), X.cumsum(1)[BACKWARDS].cumsum(1)
    seen = carrier.run(forward, backward, both)
    assert_same(seen[0], expected[0])
    assert_same(seen[1][BACKWARDS], expected[1])
    assert_same(seen[2][BACKWARDS], expected[2])


def test_only_what_is_staged_must_fit_the_server():
    x = whole_numbers((2, 3_000_000))
    with upsweep.local("--devices=cpu", "--max-result-bytes=16MiB", *SMALL_LIMITS) as client:
        assert_same(client.histogram(x, 7).counts, np.histogram(x, 7)[0])
        assert_same(*client.run(client.cumsum(client.lazy(x), 1).reshape(-1)), x.cumsum(1).ravel())
        with pytest.raises(upsweep.ResourceExhaustedError) as refusal:
            client.histogram(x, 7, per_row=True)
        assert refusal.value.limit == "max_result_bytes"


def tamper(monkeypatch, change):
    real = Stream.open

    def changed(stream, first):
        change(opened := real(stream, first))
        return opened

    monkeypatch.setattr(Stream, "open", changed)


def first_input(opened):
    return opened.feeds[0].inputs[0]


LIES = {
    "an input left out": lambda opened: opened.feeds[0].inputs.pop(),
    "endless repeats": lambda opened: setattr(opened.feeds[0], "repeats", 2**31),
    "an input twice": lambda opened: opened.feeds.add().inputs.append(first_input(opened)),
    "an unknown input": lambda opened: setattr(first_input(opened), "operand", 9),
    "a result as input": lambda opened: opened.feeds.add().inputs.add(operand=3, unit_bytes=8),
    "an unknown operand reversed": lambda opened: opened.reversed.append(9),
    "no unit": lambda opened: setattr(first_input(opened), "unit_bytes", 0),
    "a negative unit": lambda opened: setattr(first_input(opened), "unit_bytes", -8),
    "half an element": lambda opened: setattr(first_input(opened), "unit_bytes", 4),
    "unequal counts": lambda opened: setattr(first_input(opened), "unit_bytes", 16),
    "no room to lead": lambda opened: setattr(opened, "chunk_elements", 0),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_plan_that_does_not_fit_the_request_is_an_error(one_step, monkeypatch, lie):
    tamper(monkeypatch, LIES[lie])
    with pytest.raises(upsweep.InternalError, match="the server's plan"):
        one_step.recurrence(X.ravel(), np.ones(X.size))


def test_a_result_that_goes_against_the_plan_in_a_ring_is_an_error(client, monkeypatch):
    with client.put(X) as resident:
        tamper(monkeypatch, lambda opened: opened.ClearField("reversed"))
        with pytest.raises(upsweep.InternalError, match="another order"):
            client.cumsum(resident, 1, reverse=True, out=np.empty_like(X), transport="shared")


def test_a_server_that_sends_no_plan_is_too_old(one_step, monkeypatch):
    tamper(monkeypatch, lambda opened: opened.ClearField("feeds"))
    with pytest.raises(upsweep.UnimplementedError, match="too old"):
        one_step.cumsum(X, 1)


@pytest.mark.parametrize("hold", [list, iter])
@pytest.mark.parametrize("x", [X, X[BACKWARDS], X.astype(">f8")])
def test_chunks_are_what_protobuf_writes_however_long_they_are_held(x, hold):
    flow = Flow(Streamed(operand=3), from_numpy("x", x))
    cuts = [(0, 5000), (1, 5000), (9000, 5000), (15, 1), (7, 16), (2, 400_000), (599_990, 10)]
    messages = hold(with_elements((flow, *cut) for cut in cuts))
    for (start, count), message in zip(cuts, messages, strict=True):
        data = x.astype("<f8").ravel()[start : start + count].tobytes()
        expected = TransferRequest(chunk={"operand": 3, "offset": 8 * start}, data=data)
        assert message == expected.SerializeToString()
