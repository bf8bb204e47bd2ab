"""Short jobs that the counting thread does in the middle of long ones."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class Interludes:
    """
    Any thread may add a job, and only the counting thread may run them. Such a job changes nothing.
    It can run inside a transaction and see its writes, so a fold writes its losses after its last
    pause.
    """

    def __init__(self) -> None:
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._not_before = 0.0

    def add(self, job: Callable[[], T]) -> Future[T]:
        result: Future[T] = Future()
        self._jobs.append((job, result))
        return result

    def offer_pause(self) -> None:
        """The long job keeps at least half of the time."""
        if self._jobs and (started := time.monotonic()) >= self._not_before:
            self.run()
            self._not_before = 2 * time.monotonic() - started

    def run(self) -> None:
        for _ in range(len(self._jobs)):
            job, result = self._jobs.popleft()
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(job())
                except Exception as error:
                    result.set_exception(error)
