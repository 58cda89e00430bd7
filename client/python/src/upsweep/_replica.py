"""The connections to one server."""

import contextlib
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.request import proxy_bypass

import grpc
from google.protobuf.message import Message

from upsweep._address import Address
from upsweep._credentials import Credentials
from upsweep._errors import FailedPreconditionError, translate
from upsweep._scope import Scope
from upsweep.v1.upsweep_pb2 import InfoRequest, InfoResponse

Reply = TypeVar("Reply", bound=Message)

_SERVICE = "/upsweep.v1.Upsweep/"
_INFO_SECONDS = 10
_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    # Otherwise the channels to one address would share a connection.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # Despite its name, this is how long an attempt to connect may take.
    "grpc.min_reconnect_backoff_ms": 5000,
    # A host that vanishes closes no connection.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
}


def _release_abandoned_lock(interrupt: KeyboardInterrupt) -> None:
    """Ctrl-C on the way into or out of a channel's lock leaves it held, and stops other threads."""
    for frame, _ in traceback.walk_tb(interrupt.__traceback__):
        if frame.f_globals is vars(threading) and frame.f_code.co_name in ("__enter__", "__exit__"):
            with contextlib.suppress(RuntimeError):  # This thread does not hold it.
                frame.f_locals["self"].release()


class Replica:
    """`service` is the address that the caller gave, and `address` one of the servers behind it."""

    def __init__(self, address: Address, service: Address, credentials: Credentials) -> None:
        credentials.check(address)
        self.address, self.service = address, service
        self._credentials = credentials
        self._lock = threading.Lock()
        self._channels: dict[int, tuple[object, grpc.Channel]] = {}
        self._closed = False
        self._info: tuple[float, InfoResponse] | None = None

    def call(self, method: str, request: Message, reply: type[Reply], scope: Scope) -> Reply:
        scope.check()
        invoke = self._channel(0).unary_unary(_SERVICE + method)
        arguments = request.SerializeToString(), scope.remaining(), self._credentials.metadata()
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
            raise translate(failure, self.address.text) from None
        except KeyboardInterrupt as interrupt:
            _release_abandoned_lock(interrupt)
            raise

    def transfer(self, connection: int, requests: Iterator[bytes], scope: Scope) -> Any:
        """Starts a stream, and returns gRPC's iterator of its serialised replies."""
        scope.check()
        invoke = self._channel(connection).stream_stream(_SERVICE + "Transfer")
        return invoke(requests, scope.remaining(), self._credentials.metadata())

    def info(self, scope: Scope) -> InfoResponse:
        """What the server said a short while ago."""
        known = self._info
        if known is None or time.monotonic() > known[0]:
            reply = self.call("Info", InfoRequest(), InfoResponse, scope)
            self._info = known = time.monotonic() + _INFO_SECONDS, reply
        return known[1]

    def forget_info(self) -> None:
        self._info = None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _, channel in self._channels.values():
                channel.close()

    def _channel(self, connection: int) -> grpc.Channel:
        tls = self._credentials.tls(self.address)
        with self._lock:
            if self._closed:
                raise FailedPreconditionError("the client is closed")
            # A channel that is replaced lives on until its calls end.
            if connection not in self._channels or self._channels[connection][0] is not tls:
                self._channels[connection] = tls, self._dial(tls)
            return self._channels[connection][1]

    def _dial(self, tls: grpc.ChannelCredentials | None) -> grpc.Channel:
        direct = self.address.is_local or proxy_bypass(self.service.host)
        options: list[tuple[str, object]] = [*_CHANNEL_OPTIONS.items()]
        options.append(("grpc.enable_http_proxy", int(not direct)))
        if self.address.host and self.service.host:
            name = self._credentials.tls_name or self.service.text
            options.append(("grpc.default_authority", name))
            options.append(("grpc.ssl_target_name_override", name))
        if tls is None:
            return grpc.insecure_channel(self.address.target, options)
        return grpc.secure_channel(self.address.target, tls, options)
