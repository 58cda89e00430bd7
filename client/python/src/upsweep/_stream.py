"""A transfer's streams and its plan. Chunks' bytes go around protobuf, which would copy them."""

import contextlib
import io
import itertools
import queue
from collections.abc import Iterable, Iterator

import grpc
import numpy as np

from upsweep._arrays import Array, HostArray
from upsweep._copying import gather, scatter
from upsweep._errors import AbortedError, InternalError, UnimplementedError
from upsweep._placement import Flow, Placement
from upsweep._replica import Metadata, Replica
from upsweep._scope import Scope
from upsweep.v1.transfer_pb2 import Chunk, Feed, Opened, TransferRequest, TransferResponse

# Every field of both messages has a length, and `data` is number 15.
_DATA_TAG = 15 << 3 | 2
_HAS_LENGTH = 2
_MOST_REPEATS = 15


def with_elements(cuts: Iterable[tuple[Flow, int, int]]) -> Iterator[bytes]:
    """The chunks' messages. NumPy fills each where it lies, and meanwhile lets go of the GIL.

    Two buffers take turns, as gRPC holds a message until it has the next, and Python would clear a
    new one under the GIL. BytesIO copies one that is still held.
    """
    buffers = itertools.cycle([io.BytesIO(), io.BytesIO()])
    for (flow, start, count), message in zip(cuts, buffers, strict=False):
        length = count * flow.itemsize
        header = _header(Chunk(operand=flow.message.operand, offset=start * flow.itemsize), length)
        message.seek(len(header) + length - 1)
        message.write(b"\0")
        message.truncate()
        message.seek(0)
        message.write(header)
        array = flow.holder.array
        gather(array, start % flow.size, elements(flow, message.getbuffer()[len(header) :]))
        yield message.getvalue()


def _header(chunk: Chunk, length: int) -> bytearray:
    header = bytearray(TransferRequest(chunk=chunk).SerializeToString())
    header.append(_DATA_TAG)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return header


def _parse(message: bytes) -> tuple[TransferResponse, memoryview]:
    view, at = memoryview(message), 0
    while at < len(view) and view[at] < 0x80 and view[at] & 7 == _HAS_LENGTH:
        field, length = at, 0
        for shift in itertools.count(0, 7):
            at += 1
            length |= (view[at] & 0x7F) << shift
            if view[at] < 0x80:
                break
        start, at = at + 1, at + 1 + length
        if view[field] == _DATA_TAG:
            return TransferResponse.FromString(message[:field] + message[at:]), view[start:at]
    reply = TransferResponse.FromString(message)
    return reply, memoryview(reply.data)


class Stream:
    def __init__(self, replica: Replica, connection: int, scope: Scope, metadata: Metadata) -> None:
        self._outbox: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        requests = itertools.chain.from_iterable(iter(self._outbox.get, None))
        self._call = replica.transfer(connection, requests, scope, metadata)
        self._replica = replica

    def send(self, message: TransferRequest) -> None:
        self.send_all([message.SerializeToString()])

    def send_all(self, messages: Iterable[bytes]) -> None:
        """gRPC's thread takes each when it has room for it."""
        self._outbox.put(messages)

    def close_our_side(self) -> None:
        self._outbox.put(None)

    def cancel(self) -> None:
        self._call.cancel()
        self.close_our_side()

    def __iter__(self) -> Iterator[tuple[TransferResponse, memoryview]]:
        try:
            for message in self._call:
                yield _parse(message)
        except grpc.RpcError as failure:
            raise self._replica.explain(failure, is_job=True) from None

    def open(self, first: TransferRequest) -> Opened:
        self.send(first)
        for reply, _ in self:
            if not reply.HasField("opened"):
                raise InternalError("the server did not begin by opening the transfer")
            return reply.opened
        raise cut_short()


@contextlib.contextmanager
def open_stream(
    replica: Replica, connection: int, scope: Scope, metadata: Metadata = ()
) -> Iterator[Stream]:
    stream = Stream(replica, connection, scope, metadata)
    with scope.owning(stream.cancel):
        yield stream


def cut_short() -> AbortedError:
    return AbortedError("the stream ended before the results did")


def elements(flow: Flow, data: memoryview | Array) -> Array:
    return np.frombuffer(data, flow.holder.dtype.storage)


class Plan:
    """The server's plan of a transfer, as `Opened` gives it, checked against the request."""

    def __init__(self, placement: Placement, opened: Opened) -> None:
        self._placement, self._opened, self._flows = placement, opened, placement.flows
        inputs = [n for n, flow in self._flows.items() if isinstance(flow.holder, HostArray)]
        if inputs and not opened.feeds:
            raise UnimplementedError(
                "the server is too old for this client: it does not say in which order to send "
                "large arrays; upgrade it"
            )
        fed = sorted(each.operand for feed in opened.feeds for each in feed.inputs)
        if fed != inputs or not self._flows.keys() >= set(opened.reversed):
            raise InternalError("the server's plan names other operands than the request")
        if any(feed.repeats > _MOST_REPEATS for feed in opened.feeds):
            raise InternalError("the server's plan repeats an input too often")
        self._feeds = [
            (self._units_of(feed), lap)
            for feed in opened.feeds
            if feed.inputs
            for lap in range(feed.repeats + 1)
        ]
        self._results = {n: self._flows[n] for n in self._flows.keys() - inputs}
        # Without the counted results, whose size comes with `done`.
        self.result_bytes = sum(f.nbytes for f in self._results.values() if not f.is_counted)
        self.counted_bytes = placement.counted_bytes
        for number, flow in self._flows.items():
            flow.reverse = number in opened.reversed
            _ = flow.holder.array  # Allocates a result, before threads would race to.

    def chunks(self, nbytes: int) -> Iterator[tuple[Flow, int, int]]:
        """The inputs' chunks of at most `nbytes`, in order: flow, first element and elements.

        The elements of an input that is repeated are numbered on.
        """
        for feed, lap in self._feeds:
            most = nbytes // max(flow.itemsize for flow in feed)
            lead = min(most, self._opened.chunk_elements) if len(feed) > 1 else most
            (units,) = {flow.size // unit for flow, unit in feed.items()}
            stride = max(lead // max(feed.values()), 1)
            for turn in range(0, units, stride):
                for flow, unit in feed.items():
                    end = min(turn + stride, units) * unit
                    for done in range(turn * unit, end, most):
                        count = min(most, end - done)
                        yield flow, lap * flow.size + flow.start(done, count), count

    def accept(self, chunk: Chunk, nbytes: int) -> Flow:
        """The result that a chunk from the server is part of, and is about to be written to."""
        flow = self._results.get(chunk.operand)
        inside = flow is not None and 0 <= chunk.offset <= chunk.offset + nbytes <= flow.nbytes
        if flow is None or not inside or chunk.offset % flow.itemsize or nbytes % flow.itemsize:
            raise InternalError(
                f"the server sent {nbytes} bytes at {chunk.offset} of operand {chunk.operand}, "
                "which are not elements of a result"
            )
        self._placement.note_write(flow)
        return flow

    def store(self, chunk: Chunk, data: memoryview) -> None:
        """Takes a chunk that came with its bytes."""
        flow = self.accept(chunk, len(data))
        scatter(flow.holder.array, chunk.offset // flow.itemsize, elements(flow, data))

    def _units_of(self, feed: Feed) -> dict[Flow, int]:
        """The number of elements in a unit of each input."""
        if len(feed.inputs) == 1:
            return {self._flows[feed.inputs[0].operand]: 1}
        sizes = {self._flows[each.operand]: each.unit_bytes for each in feed.inputs}
        whole = all(n > 0 and n % f.itemsize == f.nbytes % n == 0 for f, n in sizes.items())
        counts = {flow.nbytes // size for flow, size in sizes.items() if whole}
        if len(counts) != 1 or self._opened.chunk_elements < 1:
            raise InternalError("the server's plan has units that do not fit the inputs")
        return {flow: size // flow.itemsize for flow, size in sizes.items()}
