"""What measures a block of code: each class is a context manager and a decorator."""

from time import perf_counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self, TypeVar

    from shmprof.client import _native

    Function = TypeVar("Function", bound=Callable[..., Any])
    Exceptions = type[BaseException] | tuple[type[BaseException], ...]


class _Block:
    def _for_one_call(self) -> "Any":
        return self

    def __call__(self, function: "Function") -> "Function":
        """A coroutine is measured until it ends, and not only until it has been made."""
        from functools import wraps
        from inspect import iscoroutinefunction

        def call(*arguments: object, **keywords: object) -> object:
            with self._for_one_call():
                return function(*arguments, **keywords)

        async def wait(*arguments: object, **keywords: object) -> object:
            with self._for_one_call():
                return await function(*arguments, **keywords)

        wrapper: Any = wraps(function)(wait if iscoroutinefunction(function) else call)
        measured: Function = wrapper
        return measured


class Timer(_Block):
    """Gives the seconds that a block took to a method of a metric, and keeps them as `duration`."""

    def __init__(self, metric: "_native.Member", method: str) -> None:
        self._metric, self._method = metric, method
        self.duration: float | None = None

    def _for_one_call(self) -> "Timer":
        return Timer(self._metric, self._method)

    def labels(self, /, *values: object, **named: object) -> None:
        """For a family whose label values are known only inside the block."""
        self._metric = self._metric.labels(*values, **named)

    def __enter__(self) -> "Self":
        self._started = perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.duration = perf_counter() - self._started
        getattr(self._metric, self._method)(self.duration)


class InProgress(_Block):
    def __init__(self, gauge: "_native.Setter") -> None:
        self._gauge = gauge

    def __enter__(self) -> None:
        self._gauge.inc()

    def __exit__(self, *_: object) -> None:
        self._gauge.dec()


class Failures(_Block):
    def __init__(self, counter: "_native.Adder", kinds: "Exceptions") -> None:
        self._counter, self._kinds = counter, kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, self._kinds):
            self._counter.inc()
