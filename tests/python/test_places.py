"""Resident tensors, arrays in shared memory, and chains."""

import concurrent.futures
import contextlib
import gc
import time
import weakref
from unittest import mock

import numpy as np
import pytest
from operating import eventually, metric
from programs import assert_same, start_server
from support import calls, whole_numbers

import upsweep
from upsweep._leases import Keeper, Lease

VIEWS = [np.s_[...], np.s_[3], np.s_[-1, 2], np.s_[1:4, ::-2], np.s_[..., 5:], np.s_[4:2]]


def resident_tensors(server):
    return metric(server, "upsweep_resident_tensors")


def test_views_of_a_resident_tensor(carrier):
    x = whole_numbers((6, 50_001))
    with carrier.put(x) as resident:
        for key in VIEWS:
            assert_same(carrier.read(resident[key]), x[key])
        assert_same(carrier.read(resident.T), x.T)
        assert_same(carrier.read(resident[2:].reshape(2, -1)), x[2:].reshape(2, -1))
        x[::2, 7] = 9
        carrier.write(resident[::2, 7], x[::2, 7])
        assert_same(carrier.read(resident), x)
        with pytest.raises(IndexError):
            resident[6]
        with pytest.raises(TypeError, match="slices"):
            resident[[0, 1]]
        with pytest.raises(ValueError, match="gaps"):
            resident[:, 1:].reshape(-1)


def test_results_stay_where_out_says(carrier):
    x = whole_numbers((6, 50_001))
    with carrier.put(x) as resident, carrier.cumsum(resident, 1) as sums:
        assert (sums.shape, sums.dtype) == (x.shape, x.dtype)
        assert_same(carrier.read(sums), x.cumsum(1))
        assert_same(carrier.cumsum(resident, 0, out=np.empty_like(x)), x.cumsum(0))
        assert carrier.cumsum(x, 0, out=sums) is sums
        assert_same(carrier.read(sums), x.cumsum(0))
        assert_same(carrier.read(carrier.cumsum(x, 1, out=upsweep.NewResident())), x.cumsum(1))
        weights = x.astype("f8")
        expected = np.histogram(weights, 7, weights=weights)[0]
        assert_same(carrier.histogram(resident, 7, weights=weights)[0], expected)


def test_in_place_beside_operands_that_travel_in_chunks(carrier):
    x = whole_numbers(300_000)
    with carrier.put(x) as resident:
        carrier.recurrence(resident, np.ones(len(x)), out=resident)
        assert_same(carrier.read(resident), x.cumsum())
        indices = np.empty(len(x), "i8")
        carrier.cummax(resident, out=(resident, indices))
        assert_same(indices, np.arange(len(x)))


def test_a_resident_tensor_is_freed_in_every_way(server):
    eventually(lambda: resident_tensors(server) == 0)
    with upsweep.connect(server.address) as client:
        with client.put([1]) as released:
            assert resident_tensors(server) == 1
        assert resident_tensors(server) == 0
        with pytest.raises(upsweep.NotFoundError, match="released"):
            client.read(released[:])

        view = client.put([1, 2])[1:]
        gc.collect()
        assert client.read(view) == [2]
        del view
        eventually(lambda: resident_tensors(server) == 0)
        kept = client.put([3])
        with upsweep.connect(server.address) as other, pytest.raises(ValueError, match="another"):
            other.read(kept)
    assert resident_tensors(server) == 0


def test_a_lease_renews_itself(server):
    with upsweep.connect(server.address) as client, client.put([1], lease=2) as resident:
        time.sleep(3)
        assert client.read(resident) == [1]


def test_many_leases_are_renewed_and_released_in_batches():
    handles, named = [b"%d" % n for n in range(40_000)], {"Renew": [], "Release": []}

    def call(method, request, reply, _):
        named[method].append(request.handles)
        return reply()

    keeper, replica = Keeper(), mock.Mock(call=call)
    leases = [Lease(keeper, replica, handle, 1) for handle in handles]
    eventually(lambda: len(set().union(*named["Renew"])) == len(leases))
    keeper.close()
    assert sorted(handle for batch in named["Release"] for handle in batch) == sorted(handles)
    assert max(map(len, named["Renew"] + named["Release"])) <= 16_384


def test_shared_arrays_are_not_copied(server, client):
    x, out = client.allocate((6, 50_001), "f4"), client.allocate((50_001, 6), "f4").T
    assert client.is_shared(x) and not client.is_shared(x.copy()) and not x.any()
    x[...] = whole_numbers(x.shape)
    transfers = calls(server, "Transfer")
    for key in VIEWS[:2] + VIEWS[3:]:
        client.cumsum(x[key], -1, out=out[key])
        assert_same(out[key], x[key].cumsum(-1))
    expected = x.cumsum(0)
    assert_same(client.cumsum(x, 0, out=x), expected)
    assert calls(server, "Transfer") == transfers
    assert_same(client.cumsum(x, 0), x.cumsum(0))
    assert_same(client.cumsum(x.view(">i4"), 0), x.view(">i4").cumsum(0))


def test_shared_memory_lives_as_long_as_a_view(server):
    def regions():
        return metric(server, "upsweep_limit_used", limit="max_regions")

    gc.collect()
    eventually(lambda: regions() == 0)
    with upsweep.connect(server.address) as client:
        view = client.allocate(1000)[10:]
        view[...] = 7
    gc.collect()
    assert regions() == 1 and (view == 7).all()
    del view
    eventually(lambda: regions() == 0)


def test_a_ring_is_chosen_by_itself_and_reused(server, client):
    x, shares = whole_numbers(1_000_000), calls(server, "Share")
    for _ in range(3):
        assert_same(client.cumsum(x), x.cumsum())
    assert calls(server, "Share") == shares + 1


def test_a_server_that_shares_no_memory():
    x = whole_numbers(1_000_000)
    with start_server("--max-shared-bytes=0") as server, upsweep.connect(server.address) as client:
        assert_same(client.cumsum(x), x.cumsum())
        assert not client.is_shared(client.allocate(10))
        with pytest.raises(upsweep.FailedPreconditionError, match="shares no memory"):
            client.cumsum(x, transport="shared")


def test_a_chain_is_one_call(server, client):
    x = whole_numbers((30, 40))
    before = calls(server, "Run")
    rows = client.cumsum(client.lazy(x), 1)
    counts, edges = client.histogram(client.cumsum(rows, 0), 5, (0, 5000))
    cdf, edges = client.run(client.cumsum(counts), edges)
    expected = np.histogram(x.cumsum(1).cumsum(0), 5, (0, 5000))
    assert_same(cdf, expected[0].cumsum())
    assert_same(edges, expected[1].astype("f8"))
    assert calls(server, "Run") == before + 1


def test_a_chain_returns_large_values_that_it_also_reads(carrier):
    x = whole_numbers((500, 601), "f8")
    source = carrier.lazy(x)
    rows = carrier.scan("sum", source, 1, totals=True)
    table = carrier.cumsum(rows.output, 0)
    shifted = carrier.cumsum(source, 1, init=rows.totals)
    results = carrier.run(table, rows.output, table, shifted, source)
    sums = x.cumsum(1)
    expected = sums.cumsum(0), sums, sums.cumsum(0), sums + sums[:, -1:], x
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


def test_a_chain_reads_its_inputs_as_they_were(carrier):
    x = whole_numbers((500, 601))
    for place in (carrier.put(x), x.copy()):
        source = carrier.lazy(place)
        down, along = carrier.cumsum(source, 0), carrier.cumsum(source, 1)
        _, along = carrier.run(down, along, out=(place, None))
        assert_same(along, x.cumsum(1))
        assert_same(carrier.run(source)[0], x.cumsum(0))


def test_a_chain_keeps_histograms_on_the_server(client):
    image = whole_numbers((20, 30, 2), "u1")
    _, (counts, edges) = client.channel_histograms(client.lazy(image), 8, (0, 8))
    counts, edges = client.run(counts, edges, out=upsweep.NewResident())
    assert_same(client.read(counts), np.bincount(image[..., 1].ravel()))
    assert_same(client.read(edges), np.arange(9.0))
    with pytest.raises(ValueError, match="go to `run`"):
        client.cumsum(client.lazy([1]), out=np.empty(1))


@pytest.mark.parametrize("fails", [False, True])
def test_a_call_leaves_no_array_waiting_for_the_garbage_collector(server, carrier, fails):
    x = whole_numbers(1_000_000, "i8")
    x[[5, 300_000]] = 2**62
    gc.collect()
    gc.disable()
    try:
        arrays = [weakref.ref(x)]
        with contextlib.suppress(upsweep.IntegerOverflowError):
            arrays.append(weakref.ref(carrier.cumsum(x, wrap=not fails)))
        assert len(arrays) == (1 if fails else 2)
        del x
        eventually(lambda: all(array() is None for array in arrays))
        if fails:
            eventually(lambda: metric(server, "upsweep_limit_used", limit="max_regions") == 0)
    finally:
        gc.enable()


def test_threads_share_a_client(carrier):
    inputs = [whole_numbers(1 + 90_000 * (seed % 5), seed=seed) for seed in range(20)]
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        for x, sums in zip(inputs, threads.map(carrier.cumsum, inputs), strict=True):
            assert_same(sums, x.cumsum())
