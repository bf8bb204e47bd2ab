"""Counter, Gauge, Histogram and Summary. The methods that change them are in the extension."""

import time

from shmprof.client import _native
from shmprof.client.prometheus.blocks import Failures, InProgress, Timer
from shmprof.client.prometheus.description import body_of, checked_bounds
from shmprof.client.prometheus.family import Family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import NoReturn

    from shmprof.client.prometheus.blocks import Exceptions

# A gauge's segment tells the daemon what to keep of the processes that have ended.
_KEPT = {"all": "=each", "min": "=min", "max": "=max", "sum": "=sum", "mostrecent": "=last"}
_MODES = _KEPT | {f"live{mode}": "=none" for mode in _KEPT}


class Counter(Family, _native.Adder):
    """A total that only goes up. Its name in a scrape ends in _total."""

    _type = "counter"

    def _open(self, labels: dict[str, str]) -> None:
        body = body_of(self._type, f"{self._name}_total", self._documentation, labels)
        self._bind(_native.open_described(self._name, body, 0))

    def count_exceptions(self, exception: "Exceptions" = Exception) -> Failures:
        """Count each time that such an exception leaves a block or a function."""
        self._require_values()
        return Failures(self, exception)

    def reset(self) -> "NoReturn":
        self._refuse("reset", "A total only goes up: use a Gauge, or `shmprof forget`.")


class Gauge(Family, _native.Setter):
    """
    Each process has its own value, and `multiprocess_mode` says what a scrape makes of them. A
    forked child starts at 0, and has a value from its first use of any of these metrics.

    The mode `all` keeps the 64 ended processes that set the gauge last. The `live` modes leave a
    process out as soon as it ends, even if it is killed. If a release changes the mode, an export
    shows the one that ran last, and warns of the other.

    Snapshots keep gauges, and those of different hosts can be merged. `shmprof forget` removes the
    values of ended processes, and keeps those of running ones.

    Each set of labels takes 8 KiB of shared memory in each process, and adds to the cost of a fork.
    The other metrics share their pages.
    """

    _type = "gauge"
    _reserved_label = "pid"

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: "Iterable[str]" = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: object = None,
        *,
        multiprocess_mode: str = "all",
    ) -> None:
        if multiprocess_mode not in _MODES:
            raise ValueError(
                f"{multiprocess_mode!r} is not a multiprocess mode: use one of {', '.join(_MODES)}"
            )
        self._multiprocess_mode = multiprocess_mode
        super().__init__(name, documentation, labelnames, namespace, subsystem, unit, registry)

    def _open(self, labels: dict[str, str]) -> None:
        mode = self._multiprocess_mode
        body = body_of(self._type, self._name, self._documentation, labels, mode=mode)
        self._bind(_native.open_level(self._name, body, _MODES[mode]), mode.endswith("mostrecent"))

    def set_to_current_time(self) -> None:
        """Set it to the seconds since 1970."""
        self.set(time.time())

    def track_inprogress(self) -> InProgress:
        """Keep it higher by one while a block or a function runs."""
        self._require_values()
        return InProgress(self)

    def time(self) -> Timer:
        """Set it to the seconds that a block or a function takes."""
        return Timer(self, "set")

    def set_function(self, f: "Callable[[], float]") -> "NoReturn":
        self._refuse(
            "set_function", "A scrape runs no code in the process: call set() after each change."
        )


class _Distribution(Family, _native.Observer):
    _bounds: tuple[float, ...] = ()

    def _open(self, labels: dict[str, str]) -> None:
        body = body_of(self._type, self._name, self._documentation, labels, bounds=self._bounds)
        self._bind(_native.open_described(self._name, body, len(self._bounds)))

    def time(self) -> Timer:
        """Observe the seconds that a block or a function takes."""
        return Timer(self, "observe")


class Summary(_Distribution):
    """The number of observations, and their sum."""

    _type = "summary"
    _reserved_label = "quantile"


class Histogram(_Distribution):
    """Observations by bucket, and their sum. `buckets` are inclusive upper bounds."""

    _type = "histogram"
    _reserved_label = "le"
    DEFAULT_BUCKETS = (
        *(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75),
        *(1.0, 2.5, 5.0, 7.5, 10.0, float("inf")),
    )

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: "Iterable[str]" = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: object = None,
        *,
        buckets: "Iterable[float | str]" = DEFAULT_BUCKETS,
    ) -> None:
        self._bounds = checked_bounds(buckets)
        super().__init__(name, documentation, labelnames, namespace, subsystem, unit, registry)
