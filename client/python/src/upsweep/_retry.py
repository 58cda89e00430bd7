"""Repeats a call that failed for a passing reason."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from upsweep._errors import AbortedError, Error, UnavailableError
from upsweep._replica import Replica
from upsweep._scope import Scope
from upsweep.v1.upsweep_pb2 import InfoResponse

T = TypeVar("T")

# The longest pause after each round of the replicas.
_PAUSES = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def with_retries(
    attempt: Callable[[Replica, InfoResponse], T],
    candidates: Callable[[bool], Sequence[Replica]],
    scope: Scope,
    *,
    retry: bool,
    repeatable: Callable[[], bool] = lambda: True,
) -> T:
    """Tries each of the candidates in turn, and then all again after a pause.

    `candidates` is told whether a round has failed. `repeatable` says whether the attempt that has
    just failed left its inputs as they were.
    """
    pauses = iter(_PAUSES if retry else ())
    replicas = candidates(False)
    while True:
        pause = next(pauses, 0) * random.uniform(0.5, 1)
        for replica in replicas:
            info = None
            try:
                info = replica.info(scope)
                return attempt(replica, info)
            except Error as error:
                if isinstance(error, UnavailableError):
                    replica.forget_info()
                if not (error.retry_later or isinstance(error, UnavailableError | AbortedError)):
                    raise
                # Without `info`, this replica was never sent the call.
                if info is not None and not retry:
                    raise
                if info is not None and not (error.retry_later or repeatable()):
                    error.add_note("The call was not repeated, as it may have changed its input.")
                    raise
                if replica is replicas[-1] and not (pause and scope.outlasts(pause)):
                    raise
        scope.sleep(pause)
        replicas = candidates(True)
