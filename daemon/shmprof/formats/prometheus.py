"""Prometheus's text format, version 0.0.4. Numbers are written in full, and not through floats."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from shmprof.mapping.metric import Metric, as_decimal
from shmprof.mapping.remarks import LeftOut, Remarks
from shmprof.protocol.source import Labels

PROCESS_LABEL = "process"

_HISTOGRAM_SUFFIXES = ("", "_bucket", "_sum", "_count")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def sample(name: str, labels: Labels, value: object) -> str:
    """One line, without its end."""
    pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels)
    return f"{name}{{{pairs}}} {value}" if labels else f"{name} {value}"


def labels_of(metric: Metric) -> Labels:
    """Its own, and its process's name and labels, whose keys give way. Empty means absent."""
    labels = dict(metric.labels)
    for given, value in ((PROCESS_LABEL, metric.source.name), *metric.source.labels):
        key = re.sub(r"[^a-zA-Z0-9_]", "_", given)
        while key in labels or key == "le" or not re.match(r"[a-zA-Z]|_[^_]", key):
            key = f"{PROCESS_LABEL}_{key}"
        labels[key] = value
    return tuple(sorted((key, value) for key, value in labels.items() if value))


def encode_prometheus(metrics: Iterable[Metric], remarks: Remarks) -> bytes:
    """Metrics with the same name and labels add up, whoever owns them."""
    families: dict[tuple[bool, str], dict[Labels, list[Metric]]] = {}
    for one in metrics:
        name = one.name if one.bounds else one.name.removesuffix("_total") + "_total"
        family = families.setdefault((bool(one.bounds), name), {})
        family.setdefault(labels_of(one), []).append(one)

    lines: list[str] = []
    taken: set[str] = set()
    for (is_histogram, name), family in sorted(families.items()):
        names = {name + suffix for suffix in _HISTOGRAM_SUFFIXES} if is_histogram else {name}
        if names & taken:
            remarks.gaps.append(LeftOut(f"the histogram {name}, since another metric has its name"))
            continue
        taken |= names
        kind = "histogram" if is_histogram else "counter"
        lines += [f"# HELP {name} A named {kind} of shmprof.", f"# TYPE {name} {kind}"]
        for labels, parts in sorted(family.items()):
            total = f"{as_decimal(sum(one.billionths for one in parts)):f}"
            if is_histogram:
                lines += _histogram(name, labels, parts, total, remarks)
            else:
                lines.append(sample(name, labels, total))
    return "".join(f"{line}\n" for line in lines).encode()


def _histogram(
    name: str, labels: Labels, parts: list[Metric], total: str, remarks: Remarks
) -> Iterator[str]:
    """Histograms add up exactly at the bounds that they all have."""
    below = [dict(zip(one.bounds, accumulate(one.buckets), strict=False)) for one in parts]
    common = sorted(set(below[0]).intersection(*below))
    if any(len(one.bounds) > len(common) for one in parts):
        remarks.notes.append(f"{parts[0]} has had different buckets, and gets those in common")
    for bound in common:
        count = sum(counts[bound] for counts in below)
        yield sample(f"{name}_bucket", (*labels, ("le", repr(bound))), count)
    count = sum(sum(one.buckets) for one in parts)
    yield sample(f"{name}_bucket", (*labels, ("le", "+Inf")), count)
    yield sample(f"{name}_sum", labels, total)
    yield sample(f"{name}_count", labels, count)
