"""Named counters and histograms. Their methods are the C functions that C programs call."""

from shmprof.client import _native
from shmprof.client.errors import without_errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_MAX_LABELS = 2047

# This cache makes it cheap to create the same metric again, as a request handler might.
_opened: "dict[tuple[str, str, tuple[float, ...] | None, bool], _native.Handle]" = {}


def fitted_labels(labels: "Mapping[str, object]") -> dict[str, str]:
    """Label values may come from requests, so one that is too long is truncated, not refused."""
    texts = {}
    for key, value in labels.items():
        if not isinstance(key, str) or not key.isidentifier():
            raise ValueError(
                f"{key!r} is not a valid label key: use letters, digits and underscores"
            )
        texts[key] = str(value).replace("\0", "\\x00").encode(errors="backslashreplace").decode()
    longest = 2 * _MAX_LABELS
    while len(_joined(texts).encode()) > _MAX_LABELS and longest:
        longest //= 2
        texts = {key: value[:longest] for key, value in texts.items()}
    return texts


def _joined(labels: dict[str, str]) -> str:
    escaped = (value.replace("\\", "\\\\").replace(",", "\\,") for value in labels.values())
    return ",".join(map("{}={}".format, labels, escaped))


def _open(
    name: str, labels: "Mapping[str, object]", bounds: tuple[float, ...] | None, is_counter: bool
) -> "_native.Handle | None":
    text = _joined(fitted_labels(labels))
    key = (name, text, bounds, is_counter)
    if handle := _opened.get(key):
        return handle
    if is_counter:
        handle, error = _native.open_counter(name, text)
    else:
        handle, error = _native.open_histogram(name, text, bounds)
    if error:
        raise ValueError(without_errno(error))
    if handle:
        _opened[key] = handle
    return handle


class Counter(_native.Counter):
    """
    A total that only goes up, exact across threads and forks. What it counts before the attach is
    kept. All counters with the same name and labels are one, and a counter can be pickled for a
    child process. `inc` takes an int or a float that is not negative.

    A name has up to 255 ASCII letters, digits and underscores, and does not start with a digit. A
    label's key is like a name, but does not start with __. A bad name, key or amount raises
    ValueError or TypeError, attached or not. A label's value never raises: it is passed through
    `str`, and cut off if it does not fit.
    """

    __slots__ = ("labels", "name")

    def __init__(self, name: str, labels: "Mapping[str, object] | None" = None) -> None:
        self.name = name
        self.labels = dict(labels or {})
        super().__init__(_open(name, self.labels, None, True))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.name, self.labels)

    def __repr__(self) -> str:
        return f"Counter({self.name!r}, labels={self.labels!r})"


class Histogram(_native.Histogram):
    """
    Values by bucket, and their sum, kept as a Counter is. `buckets` are inclusive upper bounds in
    rising order; the default ones suit seconds: 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5
    and 10. It cannot have the label `le`.
    """

    __slots__ = ("buckets", "labels", "name")

    def __init__(
        self,
        name: str,
        labels: "Mapping[str, object] | None" = None,
        buckets: "Iterable[float] | None" = None,
    ) -> None:
        self.name = name
        self.labels = dict(labels or {})
        self.buckets = None if buckets is None else tuple(buckets)
        # Every histogram has this bucket anyway.
        if self.buckets and self.buckets[-1] == float("inf"):
            self.buckets = self.buckets[:-1]
        super().__init__(_open(name, self.labels, self.buckets, False))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.name, self.labels, self.buckets)

    def __repr__(self) -> str:
        return f"Histogram({self.name!r}, labels={self.labels!r}, buckets={self.buckets!r})"
