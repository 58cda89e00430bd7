"""Chooses a place for each operand and result of a job, and makes its request to one server."""

import math
import os
import secrets
from collections import defaultdict
from typing import Any

from upsweep._arrays import HostArray, HostOutput, Shape
from upsweep._errors import InternalError
from upsweep._job import Job, Target
from upsweep._leases import Lease
from upsweep._options import Settings
from upsweep._overlap import coincide
from upsweep._resident import NewResident, Resident
from upsweep._scope import Scope
from upsweep._shared import Region, SharedMemory
from upsweep._steps import Operand, Result, Step, follow
from upsweep._tray import Tray
from upsweep.v1 import jobs_pb2, tensor_pb2
from upsweep.v1.tensor_pb2 import Destination, Tensor
from upsweep.v1.upsweep_pb2 import InfoResponse

# Above this, a transfer costs less than protobuf's copies.
_INLINE_BYTES = 1 << 20
_AFFINITY = secrets.randbits(31)
_DEVICES = {"auto": "DEVICE_UNSPECIFIED", "cpu": "DEVICE_CPU", "gpu": "DEVICE_GPU"}


class Flow:
    """An operand or a result that travels in chunks."""

    def __init__(self, message: tensor_pb2.Streamed, holder: HostArray | HostOutput) -> None:
        self.message, self.holder = message, holder
        self.nbytes, self.itemsize = holder.nbytes, holder.dtype.storage.itemsize
        self.size = self.nbytes // self.itemsize
        # The server says so when it opens the transfer.
        self.reverse = False
        # A counted result's size is only a bound.
        self.is_counted = False

    def start(self, done: int, count: int) -> int:
        """Where the `count` elements lie that travel after the first `done`."""
        return self.size - done - count if self.reverse else done


class Placement:
    def __init__(
        self,
        job: Job,
        settings: Settings,
        info: InfoResponse,
        memory: SharedMemory | None,
        scope: Scope,
        tray: Tray | None,
    ) -> None:
        self.request = jobs_pb2.RunRequest(device=_DEVICES[settings.device])
        # By their numbers on the wire.
        self.flows: dict[int, Flow] = {}
        # The results whose elements are not in the response.
        self.elsewhere: set[Result] = set()
        self.uses_shared_memory = tray is not None
        # The resident tensors and the regions of the caller's arrays that the server writes to.
        self.written: set[Lease | Region] = set()
        # Whether results have landed on an input that the server does not hold whole.
        self.input_overwritten = False

        self._job, self._memory, self._tray, self.info = job, memory, tray, info
        self._transport = settings.transport
        self._targets = job.destinations
        self._inline_room = info.limits.max_request_bytes * 7 // 8
        self._numbers = {step: number for number, step in enumerate(job.steps)}
        self._in_place_on_server = False
        self._counted: list[Result] = []
        # The targets that this process writes to, and that lie on its inputs.
        self._over_inputs: set[Target] = set()
        self._located: dict[HostArray | HostOutput, tuple[Region, tensor_pb2.Shared] | None] = {}
        read, wanted = defaultdict(set), defaultdict(list)
        for operand in job.operands:
            if isinstance(operand, Result):
                read[operand.step].add(operand.part)
        for result in self._targets:
            wanted[result.step].append(result)
        for step in job.steps:
            self._add(step, read[step], wanted[step], scope)

    @property
    def repeatable(self) -> bool:
        """Whether the attempt, having failed, has left the inputs as they were."""
        return not (self._in_place_on_server or self.input_overwritten)

    def reply(self, result: Result, response: jobs_pb2.RunResponse) -> Any:
        """The tensor that the response has for a result."""
        step = result.step
        return follow(response.steps[self._numbers[step]], (step.name, *result.path))

    def shape_of(self, result: Result, response: jobs_pb2.RunResponse) -> Shape:
        """The result's real shape, once the reply is known to fit it."""
        tensor, shape, axis = self.reply(result, response), result.shape, result.counted
        if axis is not None and axis < len(tensor.shape) and 0 <= tensor.shape[axis] < shape[axis]:
            shape = (*shape[:axis], tensor.shape[axis], *shape[axis + 1 :])
        # A step knows nothing of a later `reshape`, so only the sizes must agree.
        if (tensor.dtype, math.prod(tensor.shape)) != (result.dtype.wire, math.prod(shape)):
            raise InternalError(
                f"the server's {result.part} is not {result.dtype} of shape {result.shape}"
            )
        return shape

    def counted_bytes(self, response: jobs_pb2.RunResponse) -> int:
        """How much there is of the counted results that travel in chunks."""
        return sum(
            math.prod(self.shape_of(result, response)) * result.dtype.storage.itemsize
            for result in self._counted
        )

    def note_write(self, flow: Flow) -> None:
        if flow.holder in self._over_inputs:
            self.input_overwritten = True

    def _add(self, step: Step, read: set[str], wanted: list[Result], scope: Scope) -> None:
        request = getattr(self.request.steps.add(), step.name)
        request.CopyFrom(step.options)
        for path, operand in step.operands.items():
            main = path[-1] == step.MAIN_OPERAND
            self._supply(self._guard(operand), follow(request, path), main=main)
        parts = {result.part for result in wanted}
        for part in step.complete(request, read | parts, scope) - parts:
            getattr(request, f"{part}_to").intermediate = True
        for result in wanted:
            if step.takes_destination(result.part):
                self._direct(result, getattr(request, f"{result.part}_to"))

    def _guard(self, operand: Operand) -> Operand:
        """Takes a copy of an input that results would overwrite before it has been sent."""
        needs_copy = False
        for result in self._job.written_over.get(operand, ()):
            target = self._targets[result]
            if not isinstance(operand, HostArray) or (
                self._shared(operand) and self._shared(target)
            ):
                self._in_place_on_server = True
                continue
            needs_copy |= not self._replaces(result, operand)
            if self._shared(target):
                self.input_overwritten = True  # Nothing will say when the server has written.
            else:
                self._over_inputs.add(target)
        if needs_copy and isinstance(operand, HostArray):
            return HostArray(operand.array.copy(), operand.dtype)
        return operand

    def _replaces(self, result: Result, operand: HostArray) -> bool:
        """Whether each output lands on its own input, which has gone by the time that it comes."""
        target = self._targets[result]
        is_main = result.part in result.step.MAIN_PARTS
        if len(self._job.steps) > 1 or not is_main or self._shared(target):
            return False
        assert isinstance(target, HostOutput)
        return coincide(target.array, operand.array) and not self._shared(operand)

    def _shared(self, holder: Operand | Target) -> tuple[Region, tensor_pb2.Shared] | None:
        if self._memory is None or not isinstance(holder, HostArray | HostOutput):
            return None
        if holder not in self._located:
            array = holder.array if isinstance(holder, HostArray) else holder.given
            found = None if array is None else self._memory.locate(array, holder.dtype, self.info)
            self.uses_shared_memory |= found is not None
            self._located[holder] = found
        return self._located[holder]

    def _supply(self, operand: Operand, tensor: Tensor, *, main: bool) -> None:
        tensor.dtype, tensor.shape[:] = operand.dtype.wire, operand.shape
        if isinstance(operand, Result):
            tensor.step.CopyFrom(operand.reference(self._numbers[operand.step]))
        elif not self._place(operand, tensor, main, min(self._inline_room, _INLINE_BYTES)):
            assert isinstance(operand, HostArray)
            self._inline_room -= operand.nbytes
            tensor.data = operand.array.astype(operand.dtype.storage, copy=False).tobytes()

    def _direct(self, result: Result, destination: Destination) -> None:
        target = self._targets[result]
        if isinstance(target, NewResident):
            destination.resident.lease_seconds = target.lease
            # A process keeps its tensors on one GPU, and processes spread over them.
            destination.resident.affinity = _AFFINITY + os.getpid()
        elif self._place(target, destination, result.part in result.step.MAIN_PARTS, _INLINE_BYTES):
            self.elsewhere.add(result)
            if result.counted is not None and destination.HasField("streamed"):
                self.flows[destination.streamed.operand].is_counted = True
                self._counted.append(result)
            if isinstance(target, Resident):
                self.written.add(target.lease)
            elif shared := self._shared(target):
                self.written.add(shared[0])

    def _place(
        self,
        holder: HostArray | HostOutput | Resident,
        to: Tensor | Destination,
        main: bool,
        room: int,
    ) -> bool:
        """False if the elements are to go inline, for which there are `room` bytes.

        A transport that the caller forces applies to a step's `main` operand and results.
        """
        if isinstance(holder, Resident):
            view = holder.view.message()
            to.resident.CopyFrom(tensor_pb2.Resident(handle=holder.lease.handle, view=view))
        elif shared := self._shared(holder):
            to.shared.CopyFrom(shared[1])
        elif self._transport == "inline" or not holder.nbytes:
            return False
        elif self._tray:
            self._tray.place(holder, to.shared)
        elif holder.nbytes > room or (main and self._transport != "auto"):
            to.streamed.operand = len(self.flows) + 1
            self.flows[to.streamed.operand] = Flow(to.streamed, holder)
        else:
            return False
        return True
