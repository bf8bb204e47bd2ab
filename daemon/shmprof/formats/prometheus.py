"""Prometheus's text format, version 0.0.4. Numbers are written in full, and not through floats."""

import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import accumulate

from shmprof.mapping.metric import Kind, Metric, as_decimal, gauge_values
from shmprof.mapping.remarks import LeftOut, Remarks
from shmprof.profile.levels import MOST_ENDED, Keep, Levels
from shmprof.protocol.source import Labels

PROCESS_LABEL = "process"

# In this order, the kinds get a name that several want.
_SUFFIXES = {
    Kind.COUNTER: ("",),
    Kind.HISTOGRAM: ("", "_bucket", "_sum", "_count"),
    Kind.SUMMARY: ("", "_sum", "_count"),
    Kind.GAUGE: ("",),
}
_OWN_KEYS = {Kind.SUMMARY: "quantile", Kind.GAUGE: "pid"}
_HELP_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n"})
_ESCAPES = _HELP_ESCAPES | str.maketrans({'"': '\\"'})


def sample(name: str, labels: Labels, value: object) -> str:
    """One line, without its end."""
    pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels)
    return f"{name}{{{pairs}}} {value}" if labels else f"{name} {value}"


def labels_of(metric: Metric) -> Labels:
    """Its own, and its process's name and labels, whose keys give way. Empty means absent."""
    labels, reserved = dict(metric.labels), ("le", _OWN_KEYS.get(metric.kind))
    for given, value in ((PROCESS_LABEL, metric.source.name), *metric.source.labels):
        key = re.sub(r"[^a-zA-Z0-9_]", "_", given)
        while key in labels or key in reserved or not re.match(r"[a-zA-Z]|_[^_]", key):
            key = f"{PROCESS_LABEL}_{key}"
        labels[key] = value
    return tuple(sorted((key, value) for key, value in labels.items() if value))


def count_samples(parts: list[Metric]) -> int:
    """How many lines metrics with the same name and labels take, at the most."""
    first = parts[0]
    if first.levels:
        own = (gauge_values(one.mode, one.levels) for one in parts if one.levels)
        return len({pid for values in own for pid, _ in values})
    return len(first.bounds) + len(_SUFFIXES[first.kind]) - bool(first.buckets)


def encode_prometheus(metrics: Iterable[Metric], remarks: Remarks) -> bytes:
    """Metrics with the same name and labels add up, whoever owns them."""
    families: dict[Kind, dict[str, dict[Labels, list[Metric]]]] = {kind: {} for kind in _SUFFIXES}
    for one in metrics:
        name = one.name.removesuffix("_total") + "_total" if one.kind == Kind.COUNTER else one.name
        families[one.kind].setdefault(name, {}).setdefault(labels_of(one), []).append(one)

    lines: list[str] = []
    taken: set[str] = set()
    for kind, by_name in families.items():
        for name, family in sorted(by_name.items()):
            names = {name + suffix for suffix in _SUFFIXES[kind]}
            if names & taken:
                remarks.gaps.append(
                    LeftOut(f"the {kind} {name}, since another metric has its name")
                )
                continue
            taken |= names
            lines += _family(kind, name, family, remarks)
    return "".join(f"{line}\n" for line in lines).encode()


def _family(
    kind: Kind, name: str, family: dict[Labels, list[Metric]], remarks: Remarks
) -> list[str]:
    """Where releases differ, the help is that of the one that ran last."""
    lines: list[str] = []
    for labels, parts in sorted(family.items()):
        total = f"{as_decimal(sum(one.billionths for one in parts)):f}"
        if kind == Kind.GAUGE:
            lines += _gauge(name, labels, parts, remarks)
        elif kind == Kind.HISTOGRAM:
            lines += _histogram(name, labels, parts, total, remarks)
        elif kind == Kind.SUMMARY:
            count = sum(one.buckets[0] for one in parts)
            lines += [sample(f"{name}_count", labels, count), sample(f"{name}_sum", labels, total)]
        else:
            lines.append(sample(name, labels, total))
    helps = [(one.until, one.help) for parts in family.values() for one in parts]
    plain = 0.0, f"A named {kind} of shmprof."
    _, text = max(((until, text) for until, text in helps if text is not None), default=plain)
    head = [f"# HELP {name} {text.translate(_HELP_ESCAPES)}", f"# TYPE {name} {kind}"]
    return head + lines if lines else []


def _gauge(name: str, labels: Labels, parts: list[Metric], remarks: Remarks) -> Iterator[str]:
    """Where releases differ, the mode is that of the one that ran last."""
    valued = [(one, one.levels) for one in parts if one.levels and one.levels.has_values]
    if not valued:
        return
    latest, first = max(valued, key=lambda pair: (bool(pair[1].running), pair[0].until))
    same = [levels for one, levels in valued if one.mode == latest.mode]
    if len(same) < len(valued):
        remarks.gaps.append(LeftOut(f"the values of {latest} whose mode is not {latest.mode}"))
    levels = sum(same, Levels(first.keep))
    values = gauge_values(latest.mode, levels)
    if values[0][0] is not None and len({one.pid for one in levels.running}) < len(levels.running):
        remarks.gaps.append(
            LeftOut(
                f"values of {latest}, since running processes in different containers or on "
                "different hosts have the same pid. Give them labels that tell them apart."
            )
        )
    if levels.keep == Keep.EACH and levels.ended_count > MOST_ENDED:
        remarks.notes.append(
            f"{latest} has {MOST_ENDED} of its {levels.ended_count} ended processes, which are "
            "those that set it last"
        )
    for pid, number in values:
        own = labels if pid is None else (*labels, ("pid", str(pid)))
        yield sample(name, own, _number(number))


def _number(number: float) -> str:
    if math.isfinite(number):
        return repr(number)
    return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"


def _short_bound(bound: float) -> str:
    """A bound is a label, so its text has to be prometheus_client's own."""
    if not 1e6 <= bound < 1e16:
        return repr(bound)
    digits, _, exponent = f"{Decimal(repr(bound)).normalize():e}".partition("e+")
    return f"{digits}e+{exponent:0>2}"


def _histogram(
    name: str, labels: Labels, parts: list[Metric], total: str, remarks: Remarks
) -> Iterator[str]:
    """Histograms add up exactly at the bounds that they all have."""
    below = [dict(zip(one.bounds, accumulate(one.buckets), strict=False)) for one in parts]
    common = sorted(set(below[0]).intersection(*below))
    if any(len(one.bounds) > len(common) for one in parts):
        remarks.notes.append(f"{parts[0]} has had different buckets, and gets those in common")
    as_text = repr if all(one.help is None for one in parts) else _short_bound
    for bound in common:
        count = sum(counts[bound] for counts in below)
        yield sample(f"{name}_bucket", (*labels, ("le", as_text(bound))), count)
    count = sum(sum(one.buckets) for one in parts)
    yield sample(f"{name}_bucket", (*labels, ("le", "+Inf")), count)
    yield sample(f"{name}_sum", labels, total)
    yield sample(f"{name}_count", labels, count)
