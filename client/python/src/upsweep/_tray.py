"""Passes middling arrays through an idle ring, whole, so that their call is one small message."""

import numpy as np

from upsweep._arrays import Array, HostArray, HostOutput
from upsweep._copying import gather, scatter
from upsweep._errors import NotFoundError
from upsweep._job import Job
from upsweep._shared import Region
from upsweep.v1.tensor_pb2 import Shared
from upsweep.v1.upsweep_pb2 import Limits

# For all of a job's arrays together. Less is as quick in the message, and more gains by chunks.
_LEAST_BYTES = 128 << 10
_MOST_BYTES = 8 << 20
_ALIGNMENT = 64


def tray_size(job: Job, limits: Limits) -> int:
    """The size of a region that would serve the job, or 0. A job on a tray must be repeatable."""
    places = *job.operands, *job.destinations.values()
    sizes = [each.nbytes for each in places if isinstance(each, HostArray | HostOutput)]
    needed = sum(sizes) + _ALIGNMENT * (len(sizes) + 1)
    if needed < _LEAST_BYTES or job.residents or job.keeps or job.written_over:
        return 0
    size = min(int(limits.max_shared_bytes * limits.identity_share) // 4, _MOST_BYTES)
    return size if needed <= size else 0


class Tray:
    def __init__(self, region: Region) -> None:
        self.region = region
        self._bytes = np.frombuffer(region, np.uint8)
        # The server clears this before it takes the region back.
        self._bytes[0] = 1
        self._used = _ALIGNMENT
        self._outputs: list[tuple[HostOutput, Array]] = []

    def place(self, holder: HostArray | HostOutput, where: Shared) -> None:
        """Takes in an operand, or keeps room for a result, and fills in `where`."""
        storage, start = holder.dtype.storage, self._used
        end = start + holder.nbytes
        self._used = end + -end % _ALIGNMENT
        if isinstance(holder, HostArray):
            gather(holder.array, 0, self._bytes[start:end].view(storage))
        else:
            self._outputs.append((holder, self._bytes[start:end].view(storage)))
        where.region, where.view.offset = self.region.id, start // storage.itemsize

    def unload(self) -> None:
        for target, elements in self._outputs:
            scatter(target.array, 0, elements)
        if not self._bytes[0]:
            raise NotFoundError("the server took its shared memory back")
