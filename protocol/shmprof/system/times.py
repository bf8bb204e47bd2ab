"""Moments and spans, for people."""

import time


def span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"


def age(seconds: float) -> str:
    return f"{span(seconds)} ago" if seconds >= 2 else "just now"


def period(start: float, end: float) -> str:
    return f"{span(end - start)}, from {moment(start)} to {moment(end)}"


def moment(seconds: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))
    except (OverflowError, ValueError, OSError):
        return "an unknown time"
