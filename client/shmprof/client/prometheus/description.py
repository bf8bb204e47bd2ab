"""What a family's metrics have in common, and the body of each one's manifest."""

import struct
import sys

from shmprof.client.metrics import fitted_labels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_LONGEST_NAME, _MOST_LABELS, _MOST_BOUNDS, _LONGEST_HELP = 255, 32, 256, 2047
_LONGEST_LABEL_NAMES = 1024
_INFINITY = float("inf")
# msgpack's marks. The last two are followed by a size in two bytes.
_SHORT_MAP, _TEXT, _BYTES = 0x80, 0xDA, 0xC5


def _is_word(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.isidentifier()


def full_name(kind: str, name: str, namespace: str, subsystem: str, unit: str) -> str:
    """A counter's lacks the ending _total."""
    if not name:
        raise ValueError("a metric needs a name")
    whole = "_".join(filter(None, (namespace, subsystem, name)))
    if kind == "counter":
        whole = whole.removesuffix("_total")
    if unit:
        whole = f"{whole.removesuffix('_' + unit)}_{unit}"
    if not _is_word(whole.replace(":", "_")) or len(whole) > _LONGEST_NAME:
        raise ValueError(
            f"{whole!r} is not a valid name for a metric: use up to {_LONGEST_NAME} ASCII letters, "
            "digits, underscores and colons, and do not start with a digit"
        )
    return whole


def checked_label_names(given: "Iterable[str]", reserved: str | None) -> tuple[str, ...]:
    names = tuple(given)
    for name in names:
        if not _is_word(name) or name.startswith("__"):
            raise ValueError(
                f"{name!r} is not a valid name for a label: use ASCII letters, digits and "
                "underscores, and do not start with a digit or with __"
            )
        if name == reserved or names.count(name) > 1:
            raise ValueError(f"this metric has the label {name} already: choose another name")
    if len(names) > _MOST_LABELS or len("".join(names)) > _LONGEST_LABEL_NAMES:
        raise ValueError(
            f"a metric can have {_MOST_LABELS} labels, whose names have {_LONGEST_LABEL_NAMES} "
            "characters in all: use fewer"
        )
    return tuple(sys.intern(str.__str__(name)) for name in names)


def checked_bounds(buckets: "Iterable[float | str]") -> tuple[float, ...]:
    """Without the last, infinite one, which every histogram has."""
    bounds = [float(bound) for bound in buckets]
    if bounds and bounds[-1] == _INFINITY:
        bounds.pop()
    steps = zip([-_INFINITY, *bounds], [*bounds, _INFINITY], strict=True)
    if not (0 < len(bounds) <= _MOST_BOUNDS and all(low < high for low, high in steps)):
        raise ValueError(f"a histogram needs 1 to {_MOST_BOUNDS} finite bounds in increasing order")
    return tuple(bounds)


def body_of(
    kind: str,
    name: str,
    documentation: object,
    labels: dict[str, str],
    *,
    mode: str = "",
    bounds: tuple[float, ...] = (),
) -> bytes:
    """The bounds come last. A reader of version 1 can take all that has that version."""
    pairs = sorted(fitted_labels(labels).items())
    is_new = kind in ("gauge", "summary") or ":" in name
    text = str(documentation).encode(errors="backslashreplace")[:_LONGEST_HELP]
    fields: dict[str, str | bytes] = {
        "name": name.encode(),
        "kind": kind,
        "help": text.decode(errors="ignore"),
        "labels": "".join(f"{key}\0{value}\0" for key, value in pairs).encode(),
        **({"mode": mode} if mode else {}),
        "bounds": struct.pack(f"<{len(bounds)}d", *bounds),
    }
    head = bytes([_SHORT_MAP + 1 + len(fields), *_packed("version"), 2 if is_new else 1])
    return head + b"".join(_packed(key) + _packed(value) for key, value in fields.items())


def _packed(value: str | bytes) -> bytes:
    mark, data = (_TEXT, value.encode()) if isinstance(value, str) else (_BYTES, value)
    return struct.pack(">BH", mark, len(data)) + data
