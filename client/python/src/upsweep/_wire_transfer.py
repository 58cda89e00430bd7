"""Runs a job whose chunks travel over one or more connections."""

import threading
from collections.abc import Sequence

from upsweep._errors import Error
from upsweep._placement import Flow, Placement
from upsweep._replica import Metadata, Replica
from upsweep._replicas import Replicas
from upsweep._scope import Scope
from upsweep._stream import Plan, Stream, cut_short, open_stream, with_elements
from upsweep.v1.jobs_pb2 import RunResponse
from upsweep.v1.transfer_pb2 import TransferRequest

# Each message costs Python as much as copying a good part of a megabyte.
_CHUNK_BYTES = 3 << 20


class _Transfer:
    """What the streams of one transfer share. Each takes the next chunk when it has room."""

    def __init__(self, plan: Plan, ticket: bytes, chunk_bytes: int, scope: Scope) -> None:
        self._plan, self._ticket, self._scope = plan, ticket, scope
        self._cuts = plan.chunks(chunk_bytes)
        self._changed = threading.Condition()
        self._missing = plan.result_bytes
        self._failure: Exception | None = None
        self._over = False
        self._streams: list[Stream] = []
        self._threads: list[threading.Thread] = []
        self._joining = self._joined = 0

    def carry(self, stream: Stream) -> RunResponse | None:
        stream.send_all(with_elements(iter(self._next_cut, None)))
        stream.close_our_side()
        done = None
        for reply, data in stream:
            if reply.HasField("done"):
                done = reply.done
                with self._changed:
                    self._missing += self._plan.counted_bytes(done)
            elif reply.HasField("chunk"):
                self._plan.store(reply.chunk, data)
                with self._changed:
                    self._missing -= len(data)
        return done

    def add_stream(self, routes: Sequence[Replica], connection: int) -> None:
        thread = threading.Thread(target=self._join, args=(routes, connection), daemon=True)
        with self._changed:
            self._joining += 1
        thread.start()
        self._threads.append(thread)

    def await_results(self) -> None:
        """Does not wait for a stream that is still connecting, unless it may hold the rest."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._joining if self._missing else self._joined))
        if self._missing:
            raise self._failure or cut_short()

    def end(self) -> None:
        """Once this returns, nothing writes to the results."""
        with self._changed:
            self._over = True
        while self._streams:
            self._streams.pop().cancel()
        for thread in self._threads:
            thread.join()
        self._failure = None  # Its traceback holds this object.

    def _next_cut(self) -> tuple[Flow, int, int] | None:
        with self._changed:
            return next(self._cuts, None)

    def _join(self, routes: Sequence[Replica], connection: int) -> None:
        try:
            any(self._try_route(replica, connection) for replica in routes)
        except Exception as error:
            self._failure = error
        finally:
            with self._changed:
                self._joining -= 1
                self._changed.notify()

    def _try_route(self, replica: Replica, connection: int) -> bool:
        with open_stream(replica, connection, self._scope) as stream:
            with self._changed:
                if self._over:
                    return True
                self._streams.append(stream)
            try:
                stream.open(TransferRequest(join=self._ticket))
            except Error:
                return False  # The other streams do without it.
            with self._changed:
                self._joined += 1
            try:
                self.carry(stream)
            finally:
                with self._changed:
                    self._joined -= 1
        return True


def over_connections(
    placement: Placement,
    replica: Replica,
    replicas: Replicas,
    connections: int | None,
    scope: Scope,
    metadata: Metadata,
) -> RunResponse:
    # By default one for each 16 MiB. The GIL leaves no use for more than a few.
    connections = connections or min(sum(f.nbytes for f in placement.flows.values()) >> 24, 4)
    chunk_bytes = min(_CHUNK_BYTES, placement.info.limits.max_request_bytes // 2)
    # Connection 0 stays free for small calls.
    with open_stream(replica, 1, scope, metadata) as stream:
        opened = stream.open(TransferRequest(open=placement.request))
        transfer = _Transfer(Plan(placement, opened), opened.ticket, chunk_bytes, scope)
        try:
            for connection in range(2, connections + 1):
                transfer.add_stream(replicas.routes(replica, opened.replica), connection)
            done = transfer.carry(stream)
            if done is None:
                raise cut_short()
            transfer.await_results()
            return done
        finally:
            transfer.end()
