"""Runs jobs: picks the replica and the transport, repeats what is safe, and takes the results."""

import contextlib
import functools
from typing import Any

import numpy as np

from upsweep._arrays import HostOutput
from upsweep._errors import (
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from upsweep._graph import follow
from upsweep._home import Home
from upsweep._job import Job
from upsweep._leases import Keeper, Lease
from upsweep._options import Settings
from upsweep._plan import Plan
from upsweep._replica import Replica
from upsweep._replicas import Replicas
from upsweep._resident import NewResident, Resident, row_major
from upsweep._retry import Retrier
from upsweep._ring_transfer import region_size, through_rings
from upsweep._scope import Scope
from upsweep._shared import Region, SharedMemory, is_known, share
from upsweep._wire_transfer import CHUNK_BYTES, default_connections, over_connections
from upsweep.v1 import tensor_pb2
from upsweep.v1.execution_pb2 import Execution
from upsweep.v1.jobs_pb2 import RenewRequest, RenewResponse, RunResponse
from upsweep.v1.upsweep_pb2 import InfoRequest, InfoResponse

_PROBE_SECONDS = 2


def _no_shared_memory(replica: Replica) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"transport: the server at {replica.address.text} shares no memory with this process"
    )


class Service:
    """The state of one client."""

    def __init__(self, replicas: Replicas) -> None:
        self.replicas = replicas
        self.keeper = Keeper()
        self.memory = SharedMemory()
        self.retrier = Retrier()
        self.home = Home()

    def close(self) -> None:
        self.keeper.close()
        self.replicas.close()
        self.memory.close()

    def candidates(self, scope: Scope, failed: bool, *, at_home: bool = False) -> list[Replica]:
        replicas = self.replicas.in_turn(scope, afresh=failed)
        return self.home.put_first(replicas) if at_home else replicas

    def info(self, settings: Settings) -> InfoResponse:
        scope = Scope(settings.timeout)
        return self.retrier.run(
            lambda replica, _: replica.call("Info", InfoRequest(), InfoResponse, scope),
            functools.partial(self.candidates, scope),
            scope,
            retry=settings.retry,
        )

    def allocate(self, size: int, settings: Settings) -> Region | None:
        scope = Scope(settings.timeout)

        def attempt(replica: Replica, _: InfoResponse) -> Region | None:
            replica.forget_info()  # A server that has restarted has another socket.
            region = share(replica, replica.info(scope), size, scope)
            if region is not None and is_known(region, replica, scope):
                self.memory.add(region)
                self.home.settle(replica, region)
                return region
            if settings.transport == "shared":
                raise _no_shared_memory(replica)
            return None

        candidates = functools.partial(self.candidates, scope, at_home=True)
        return self.retrier.run(
            attempt, candidates, scope, retry=settings.retry, binds=self.home.binds
        )

    def run(self, job: Job, settings: Settings) -> tuple[list[Any], Execution]:
        return _Call(self, job, settings).run()


class _Call:
    """One job, through all its attempts."""

    def __init__(self, service: Service, job: Job, settings: Settings) -> None:
        self._service, self._job, self._settings = service, job, settings
        self._scope = Scope(settings.timeout)
        self._may_share = settings.transport in ("auto", "shared")
        self._keeps = any(isinstance(target, NewResident) for target in job.targets)
        self._plan: Plan | None = None

    def run(self) -> tuple[list[Any], Execution]:
        residents = self._job.residents
        for tensor in residents:
            if tensor.lease.keeper is not self._service.keeper:
                raise InvalidArgumentError("the resident tensor belongs to another client")
            if tensor.lease.released:
                raise NotFoundError("the resident tensor has been released")
        try:
            return self._service.retrier.run(
                self._attempt,
                self._candidates,
                self._scope,
                retry=self._settings.retry,
                pinned=bool(residents),
                repeatable=lambda: self._plan is None or self._plan.repeatable,
                binds=lambda replica: self._keeps and self._service.home.binds(replica),
            )
        except (NotFoundError, UnavailableError) as error:
            if residents:
                error.add_note(
                    f"The resident tensor was on {residents[0].lease.replica.address.text}, and "
                    "ends with that replica. Behind a balancer, replicas need --advertise."
                )
            raise

    def _candidates(self, failed: bool) -> list[Replica]:
        if self._job.residents:
            return [self._job.residents[0].lease.replica]
        shared = any(map(self._service.memory.region_of, self._job.host_arrays()))
        return self._service.candidates(self._scope, failed, at_home=self._keeps or shared)

    def _attempt(self, replica: Replica, info: InfoResponse) -> tuple[list[Any], Execution]:
        memory = self._service.memory if self._may_share else None
        self._plan = plan = Plan(self._job, self._settings, info, memory, self._scope)
        try:
            response = self._send(plan, replica, info)
        except NotFoundError:
            if not plan.uses_shared_memory or self._settings.transport == "shared":
                raise
            # A balancer led to another server than the one that shares the memory. Nothing ran.
            self._may_share = False
            replica.forget_info()
            return self._attempt(replica, replica.info(self._scope))
        return self._receive(plan, replica, response), response.execution

    def _send(self, plan: Plan, replica: Replica, info: InfoResponse) -> RunResponse:
        if not plan.flows:
            return replica.call("Run", plan.request, RunResponse, self._scope)
        if region := self._ring_region(plan, replica, info):
            plan.uses_shared_memory = True
            try:
                response = self._scope.apart(
                    functools.partial(through_rings, plan, replica, region)
                )
            except Error as error:
                # After any other failure, the server may still be writing to it.
                if error.retry_later:
                    self._service.memory.return_ring(region)
                raise
            self._service.memory.return_ring(region)
            return response
        transfer = functools.partial(
            over_connections,
            plan,
            replica,
            functools.partial(self._service.replicas.routes, replica),
            self._settings.connections or default_connections(plan),
            min(CHUNK_BYTES, info.limits.max_request_bytes // 2),
        )
        return self._scope.apart(transfer)

    def _ring_region(self, plan: Plan, replica: Replica, info: InfoResponse) -> Region | None:
        size = region_size(plan, info.limits) if self._may_share else 0
        required = self._settings.transport == "shared"
        region = self._service.memory.take_ring(info, size) if size else None
        if size and region is None:
            try:
                # Ctrl-C would also lose a descriptor that has just come.
                region = self._scope.apart(functools.partial(share, replica, info, size))
            except (ResourceExhaustedError, UnavailableError):
                if required:
                    raise
        if region is None and required:
            replica.forget_info()
            raise _no_shared_memory(replica)
        return region

    def _receive(self, plan: Plan, replica: Replica, response: RunResponse) -> list[Any]:
        values = []
        for result, target in zip(self._job.results, self._job.targets, strict=True):
            tensor = follow(response, plan.replies[result])
            form = tensor_pb2.Dtype.Name(tensor.dtype), tuple(tensor.shape)
            if form != (result.dtype.wire, result.shape):
                raise InternalError(
                    f"the server's {result.part} is {form}, not {result.dtype} of {result.shape}"
                )
            if isinstance(target, NewResident):
                lease = self._lease(replica, tensor.resident)
                if self._job.residents:
                    self._service.home.add_beside(self._job.residents[0].lease, lease)
                else:
                    self._service.home.settle(replica, lease)
                strides = row_major(result.shape)
                values.append(Resident(result.dtype, result.shape, strides, 0, lease, result.kind))
            elif isinstance(target, HostOutput):
                if result not in plan.elsewhere:
                    _unpack(tensor.data, target)
                values.append(target.finish())
            else:
                values.append(target)
        return values

    def _lease(self, replica: Replica, made: tensor_pb2.Resident) -> Lease:
        """Takes the replica's own address if that leads to the tensor from here."""
        for direct in self._service.replicas.routes(replica, made.replica)[:-1]:
            with contextlib.suppress(Error):
                request = RenewRequest(handles=[made.handle], lease_seconds=made.lease_seconds)
                scope = self._scope.within(_PROBE_SECONDS)
                if not direct.call("Renew", request, RenewResponse, scope).missing:
                    replica = direct
        return Lease(self._service.keeper, replica, made.handle, made.lease_seconds)


def _unpack(data: bytes, target: HostOutput) -> None:
    if len(data) != target.nbytes:
        raise InternalError(f"the server sent {len(data)} bytes for a result of {target.nbytes}")
    target.array[...] = np.frombuffer(data, target.dtype.storage).reshape(target.shape)
