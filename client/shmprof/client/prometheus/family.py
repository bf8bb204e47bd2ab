"""What the four kinds of metric share: their names, their labels and their children."""

from shmprof.client import _native
from shmprof.client.prometheus.description import checked_label_names, full_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, NoReturn, Self


class Family(_native.Member):
    """
    With label names it only has children, which `labels` finds. Libraries that build on
    prometheus_client read its attributes, so they have the names that they have there.
    """

    _type: str
    _reserved_label: str | None = None

    def __init__(
        self,
        name: str,
        documentation: str,
        labelnames: "Iterable[str]" = (),
        namespace: str = "",
        subsystem: str = "",
        unit: str = "",
        registry: object = None,
    ) -> None:
        """As in multiprocess mode, a scrape has the metric whatever its `registry` is."""
        self._name = full_name(self._type, name, namespace, subsystem, unit)
        self._documentation, self._unit = documentation, unit
        self._labelnames = checked_label_names(labelnames, self._reserved_label)
        self._labelvalues: tuple[str, ...] = ()
        if self._labelnames:
            self._children: dict[str, Any] = {}
            self._bind_family(self._labelnames, self._children)
        else:
            self._open({})

    def _open(self, labels: dict[str, str]) -> None:
        raise NotImplementedError

    def _values_of(self, values: tuple[object, ...], named: dict[str, object]) -> tuple[str, ...]:
        names = self._labelnames
        if not names or self._labelvalues:
            state = "has its label values already" if names else "was made without label names"
            raise ValueError(f"{self} {state}, so it has no labels()")
        if named and not values and named.keys() == set(names):
            values = tuple(named[name] for name in names)
        elif named or len(values) != len(names):
            raise ValueError(
                f"{self} has the labels {', '.join(names)}: give one value for each, either all "
                "in that order or all by name"
            )
        return tuple(map(str, values))

    def _make_child(self, /, *values: object, **named: object) -> "Self":
        """Threads that race here open the same module, and all get the first one's child."""
        texts = self._values_of(values, named)
        child = type(self).__new__(type(self))
        vars(child).update(vars(self), _labelvalues=texts)
        del child._children
        child._open(dict(zip(self._labelnames, texts, strict=True)))
        level = self._children
        for text in texts[:-1]:
            level = level.setdefault(text, {})
        first: Self = level.setdefault(texts[-1], child)
        return first

    def _require_values(self) -> None:
        if self._labelnames and not self._labelvalues:
            raise ValueError(f"{self} is missing label values: call labels() first")

    def _refuse(self, method: str, advice: str) -> "NoReturn":
        raise NotImplementedError(
            f"shmprof.client.prometheus has no {method}(), which was called for {self}. {advice}"
        )

    def _refuse_removal(self, method: str) -> "NoReturn":
        self._refuse(
            method,
            "A scrape keeps every set of labels, as in prometheus_client's multiprocess mode: "
            "remove the call, or set a gauge to 0.",
        )

    def _refuse_reading(self, method: str) -> "NoReturn":
        self._refuse(method, "The daemon has the values: read them with `shmprof export`.")

    def remove(self, *labelvalues: object) -> "NoReturn":
        self._refuse_removal("remove")

    def remove_by_labels(self, labels: dict[str, str]) -> "NoReturn":
        self._refuse_removal("remove_by_labels")

    def clear(self) -> "NoReturn":
        self._refuse_removal("clear")

    def collect(self) -> "NoReturn":
        self._refuse_reading("collect")

    def describe(self) -> "NoReturn":
        self._refuse_reading("describe")

    def __str__(self) -> str:
        return f"{self._type}:{self._name}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"
