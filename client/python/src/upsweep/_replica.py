"""The connections to one server."""

import _thread
import contextlib
import functools
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar
from urllib.request import proxy_bypass

import grpc
from google.protobuf.message import Message

from upsweep import _fork
from upsweep._address import Address
from upsweep._credentials import Credentials
from upsweep._errors import (
    Error,
    FailedPreconditionError,
    InternalError,
    UnavailableError,
    extend_message,
    translate,
)
from upsweep._scope import Scope
from upsweep._transfer_queue import TransferQueue
from upsweep.v1.upsweep_pb2 import InfoRequest, InfoResponse

Reply = TypeVar("Reply", bound=Message)
Metadata = Sequence[tuple[str, str]]

_SERVICE = "/upsweep.v1.Upsweep/"
_INFO_SECONDS = 10
# How long a replica that failed is left alone.
_REST_SECONDS = 0.25
_PROXY_HINT = (
    "if a proxy is in between, it may be cutting long calls: see 'Proxies' in docs/deploying.md"
)
_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    # Otherwise the channels to one address would share a connection.
    "grpc.use_local_subchannel_pool": 1,
    # gRPC sends again a call that a retired connection never took, if it still holds all of it.
    "grpc.per_rpc_retry_buffer_size": 2**31 - 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
}
_TCP_OPTIONS = {
    # Despite its name, this is how long an attempt to connect may take.
    "grpc.min_reconnect_backoff_ms": 5000,
    # A host that vanishes closes no connection.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
}
# The kernel reports the end of a Unix socket. A timer could only go off falsely, in a process that
# was suspended.
_UNIX_OPTIONS = {"grpc.min_reconnect_backoff_ms": 2**31 - 1}


def _release_abandoned_lock(interrupt: KeyboardInterrupt) -> None:
    """Ctrl-C on the way into or out of a channel's lock leaves it held, and stops other threads."""
    for frame, _ in traceback.walk_tb(interrupt.__traceback__):
        if frame.f_globals is vars(threading) and frame.f_code.co_name in ("__enter__", "__exit__"):
            with contextlib.suppress(RuntimeError):  # This thread does not hold it.
                frame.f_locals["self"].release()


class _Connection:
    def __init__(self, tls: object, channel: grpc.Channel) -> None:
        self.tls, self.channel = tls, channel
        # gRPC is slow to make a method's callable.
        self.unary = functools.cache(channel.unary_unary)


class Replica:
    """`service` is the address that the caller gave, and `address` one of the servers behind it."""

    def __init__(self, address: Address, service: Address, credentials: Credentials) -> None:
        credentials.check(address)
        self.address, self.service = address, service
        self._credentials = credentials
        self._lock = threading.Lock()
        self._connections: dict[int, _Connection] = {}
        self._closed = False
        self._info: tuple[float, InfoResponse] | None = None
        self.transfers = TransferQueue()
        # When it failed as unavailable, unless it has answered since.
        self.down_since: float | None = None
        # Whether it has also kept a call waiting since then.
        self.silent = False
        self._probing = threading.Lock()

    def call(
        self,
        method: str,
        request: Message,
        reply: type[Reply],
        scope: Scope,
        metadata: Metadata = (),
    ) -> Reply:
        scope.check()
        invoke = self._connection(0).unary(_SERVICE + method)
        metadata = [*self._credentials.metadata(), *metadata]
        arguments = request.SerializeToString(), scope.remaining(), metadata
        try:
            # The blocking form is quicker, but only Ctrl-C can end it.
            if scope.cancellation is None:
                return reply.FromString(invoke(*arguments))
            future = invoke.future(*arguments)
            with scope.owning(future.cancel):
                return reply.FromString(future.result())
        except grpc.FutureCancelledError:
            scope.check()
            raise
        except grpc.RpcError as failure:
            raise self.explain(failure, is_job=method == "Run") from None
        except KeyboardInterrupt as interrupt:
            _release_abandoned_lock(interrupt)
            raise

    def transfer(
        self, connection: int, requests: Iterator[bytes], scope: Scope, metadata: Metadata
    ) -> Any:
        """Starts a stream, and returns gRPC's iterator of its serialised replies."""
        scope.check()
        invoke = self._connection(connection).channel.stream_stream(_SERVICE + "Transfer")
        return invoke(requests, scope.remaining(), [*self._credentials.metadata(), *metadata])

    def explain(self, failure: grpc.RpcError, *, is_job: bool) -> Error:
        error = translate(failure, self.address.text)
        is_cut = error.request_id is None and isinstance(error, UnavailableError | InternalError)
        if is_job and is_cut and self.address.host:
            extend_message(error, _PROXY_HINT)
        return error

    def info(self, scope: Scope) -> InfoResponse:
        """What the server said a short while ago."""
        known = self._info
        if known is None or time.monotonic() > known[0]:
            reply = self.call("Info", InfoRequest(), InfoResponse, scope)
            self._info = known = time.monotonic() + _INFO_SECONDS, reply
            self._note_answer()
        return known[1]

    def forget_info(self) -> None:
        self._info = None

    def note_failure(self, *, silent: bool = False) -> None:
        self._info, self.down_since = None, time.monotonic()
        self.silent |= silent

    def _note_answer(self) -> None:
        self.down_since, self.silent = None, False

    def probe(self) -> None:
        """Once it has rested, finds out in the background whether it is up again."""
        if not self._probing.locked():
            _thread.start_new_thread(self._probe, ())

    def _probe(self) -> None:
        with self._probing:
            if not (since := self.down_since):
                return
            time.sleep(max(since + _REST_SECONDS - time.monotonic(), 0))
            try:
                self.call("Info", InfoRequest(), InfoResponse, Scope(None))
            except UnavailableError:
                return self.note_failure()
            except Error:
                pass  # A refusal is an answer too.
            self._note_answer()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._connections.values():
                connection.channel.close()

    def _connection(self, number: int) -> _Connection:
        tls = self._credentials.tls(self.address)
        with self._lock:
            if self._closed:
                raise FailedPreconditionError("the client is closed")
            # A channel that is replaced lives on until its calls end.
            if number not in self._connections or self._connections[number].tls is not tls:
                channel = _fork.make_channel(lambda: self._dial(tls))
                self._connections[number] = _Connection(tls, channel)
            return self._connections[number]

    def _dial(self, tls: grpc.ChannelCredentials | None) -> grpc.Channel:
        direct = self.address.is_local or proxy_bypass(self.service.host)
        timers = _TCP_OPTIONS if self.address.host else _UNIX_OPTIONS
        options: list[tuple[str, object]] = [*_CHANNEL_OPTIONS.items(), *timers.items()]
        options.append(("grpc.enable_http_proxy", int(not direct)))
        if self.address.host and self.service.host:
            name = self._credentials.tls_name
            options.append(("grpc.default_authority", name or self.service.text))
            # gRPC sends this as it is for the server's name, which has no port.
            options.append(("grpc.ssl_target_name_override", name or self.service.host.rstrip(".")))
        if tls is None:
            return grpc.insecure_channel(self.address.target, options)
        return grpc.secure_channel(self.address.target, tls, options)
