"""A project's own defaults for reports, from shmprof.toml or pyproject.toml."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from shmprof.languages.table import LANGUAGES
from shmprof.mapping.rules import PathRules, ProjectGlob
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import decode_edited, git_top, read_text

_KEYS = ("include", "exclude", "fail-under", "markers")
_REMEDY = "docs/reports.md lists the settings."


# A percentage, or the name of a stock tool's format for the minimum in that tool's settings.
Minimum = float | str
_TOOLS = [entry.native for entry in LANGUAGES.values() if entry.has_minimum]
A_MINIMUM = " or ".join(["a percentage from 0 to 100", *_TOOLS])


def as_minimum(value: object) -> Minimum | None:
    if isinstance(value, str) and value in _TOOLS:
        return value
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(str(value).strip().removesuffix("%"))) <= 100:
            return percent
    return None


def with_settings(rules: PathRules) -> tuple[PathRules, Minimum | None]:
    """The rules with the project's settings for what they leave open, and its `fail-under`."""
    path, settings = next(filter(None, map(_load, _directories(rules.root))), ("", {}))

    def refuse(key: str, what: str) -> ShmprofError:
        return ShmprofError(f"{path}: {key} must be {what}", _REMEDY)

    def globs(key: str) -> list[str]:
        own = [value] if isinstance(value := settings.get(key, []), str) else value
        if not isinstance(own, list) or not all(isinstance(one, str) and one for one in own):
            raise refuse(key, 'a list of globs, such as ["vendor/*"]')
        return [ProjectGlob(os.path.dirname(path), one) for one in own]

    include, exclude, markers = globs("include"), globs("exclude"), settings.get("markers", True)
    if not isinstance(markers, bool):
        raise refuse("markers", "true or false")
    if (fail_under := as_minimum(settings.get("fail-under", 0))) is None:
        raise refuse("fail-under", A_MINIMUM)
    merged = dataclasses.replace(
        rules,
        include=rules.include or include,
        exclude=rules.exclude or exclude,
        markers=markers if rules.markers is None else rules.markers,
        conventions=True,
    )
    return merged, fail_under


def _directories(root: str | None) -> Iterator[str]:
    """The checkout that is named, or else from the current directory up to the top of its own."""
    directory = os.path.realpath(root or ".")
    top = directory if root else git_top(directory) or directory
    yield directory
    while directory != top:
        yield (directory := os.path.dirname(directory))


def _load(root: str) -> tuple[str, dict[str, Any]] | None:
    """shmprof.toml may be a daemon's config instead, whose settings are not ours."""
    own, shared = (os.path.join(root, name) for name in ("shmprof.toml", "pyproject.toml"))
    for path in (own, shared):
        if (data := read_text(path)) is None and os.path.lexists(path) and path == own:
            raise ShmprofError(f"cannot read {path}", "Make it a readable file, or remove it.")
        if data is None or (path == shared and b"shmprof" not in data.replace(b"\0", b"")):
            continue
        top = _parse(path, data)
        tools = top.get("tool")
        table = tools.get("shmprof") if isinstance(tools, dict) else None
        if table is None and path == own:
            table = top if top.keys() <= set(_KEYS) else _without_config(top)
        if table and not isinstance(table, dict):
            raise ShmprofError(f"{path}: tool.shmprof must be a table", _REMEDY)
        if table:
            return path, {_known(path, key): value for key, value in table.items()}
    return None


def _parse(path: str, data: bytes) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(decode_edited(data))
    except (ValueError, RecursionError) as error:
        raise ShmprofError(f"{path} is not valid TOML: {error}", "Correct it.") from error


def _without_config(table: dict[str, Any]) -> dict[str, Any]:
    from shmprof.daemon.config import Config

    daemons = {field.name for field in dataclasses.fields(Config)}
    return {key: value for key, value in table.items() if key not in daemons}


def _known(path: str, key: str) -> str:
    if (spelled := key.replace("_", "-")) in _KEYS:
        return spelled
    raise ShmprofError(f"{path}: {key} is not a setting", f"There are {', '.join(_KEYS)}.")
