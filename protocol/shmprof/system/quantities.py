"""Reads sizes and spans of time as people write them."""

import re
from collections.abc import Mapping

_TERM = r"([0-9]+(?:\.[0-9]+)?)\s*([A-Za-z]*)\s*"

_BYTES = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _letter in enumerate("kmgt", 1):
    _BYTES |= dict.fromkeys([_letter, f"{_letter}i", f"{_letter}ib"], 1024**_power)
    _BYTES[f"{_letter}b"] = 1000**_power

_SECONDS = {"": 1} | {
    name: length
    for length, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        7 * 86400: "w wk week weeks",
        30 * 86400: "mo month months",
        365 * 86400: "y yr year years",
    }.items()
    for name in names.split()
}


def parse_size(text: str) -> float:
    """Return bytes. The text of a ValueError goes after the name of what was given."""
    if len(terms := _terms(text)) != 1:
        raise ValueError('must be above zero, and a size such as "512 MiB" or 4096 (bytes)')
    return _add_up(terms, _BYTES, "KiB, MiB, GiB, TiB, kB, MB, GB or TB")


def parse_span(text: str) -> float:
    """Return seconds. It may have several terms, as "1h 30min" has. Errors are as above."""
    terms = _terms(text)
    if not terms or (len(terms) > 1 and not all(unit for _, unit in terms)):
        raise ValueError('must be above zero, and a time such as "90 d", "5 min" or 30 (seconds)')
    for number, unit in terms:
        if unit == "M":
            raise ValueError(
                f'is ambiguous, since M can mean minutes or months: write "{number} min" or '
                f'"{number} mo"'
            )
    return _add_up(terms, _SECONDS, "s, min, h, d, w, mo or y")


def _terms(text: str) -> list[tuple[str, str]]:
    """Each number with its unit, or nothing if the text has anything else."""
    return [] if re.sub(_TERM, "", text.strip()) else re.findall(_TERM, text)


def _add_up(terms: list[tuple[str, str]], units: Mapping[str, int], usual: str) -> float:
    for _, unit in terms:
        if unit.lower() not in units:
            raise ValueError(f'has the unknown unit "{unit}": use {usual}')
    total = sum(float(number) * units[unit.lower()] for number, unit in terms)
    if not 0 < total < 2**63:
        raise ValueError("is too large" if total else "must be above zero")
    return total
