"""The daemon's settings, and the TOML file that holds them."""

import dataclasses
import difflib
import grp
import os
import pwd
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.messages import MAX_MESSAGE
from shmprof.system.quantities import parse_size, parse_span
from shmprof.system.texts import decode_edited
from shmprof.transport.address import MAX_PATH

T = TypeVar("T")

BACKINGS = ("memfd", "shm", "file")
MAX_FILE_SIZE = 1 << 20


def _size(value: object) -> int:
    return max(1, int(parse_size(str(value))))


def _span(value: object) -> float:
    return parse_span(str(value))


def _short_span(value: object) -> float:
    """For a setting that nobody gives in months, so that M is minutes."""
    return parse_span(str(value).lower())


def _count(value: object) -> int:
    if type(value) is not int or value <= 0:
        raise ValueError("must be a whole number above zero")
    return value


def _message_size(value: object) -> int:
    if not 4096 <= (size := _size(value)) <= MAX_MESSAGE:
        raise ValueError(f"must be from 4096 to {MAX_MESSAGE} bytes")
    return size


def _path(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("must be a path in quotes")
    return expand_path(value)


def expand_path(text: str) -> str:
    """Expand a leading ~ or $NAME as a shell would, unless a file has that very name."""
    if not text.startswith(("~", "$")) or os.path.exists(text):
        return text
    first, slash, rest = text.partition("/")
    expanded = os.path.expandvars(os.path.expanduser(first))
    if expanded in (first, ""):
        raise ValueError(f"starts with {first}, which stands for nothing here: give the whole path")
    return expanded + slash + rest


def _socket(value: object) -> str:
    if len(os.fsencode(path := _path(value))) > MAX_PATH:
        raise ValueError(f"must be a path of at most {MAX_PATH} bytes")
    return path


def _backing(value: object) -> str:
    if value not in BACKINGS:
        raise ValueError(f"must be one of {', '.join(BACKINGS)}")
    return str(value)


def _account(value: object, look_up: Callable[[str], int], what: str) -> int:
    if type(value) is int and value >= 0:
        return value
    try:
        return look_up(str(value))
    except (KeyError, ValueError):
        raise ValueError(f"names {value!r}, which is not a {what} on this machine") from None


def _group(value: object) -> int:
    return _account(value, lambda name: grp.getgrnam(name).gr_gid, "group")


def _user(value: object) -> int:
    return _account(value, lambda name: pwd.getpwnam(name).pw_uid, "user")


def _several(parse: Callable[[object], int]) -> Callable[[object], frozenset[int]]:
    return lambda value: frozenset(map(parse, value if isinstance(value, list) else [value]))


def _setting(default: T, parse: Callable[[object], object]) -> T:
    return field(default=default, metadata={"parse": parse})


def _table(kind: type[T]) -> T:
    return field(default_factory=kind, metadata={"table": kind})


@dataclass(frozen=True)
class Access:
    """With neither `users` nor `groups`, anyone who can reach the socket may connect."""

    users: frozenset[int] | None = _setting(None, _several(_user))
    groups: frozenset[int] | None = _setting(None, _several(_group))
    admin_group: int | None = _setting(None, _group)


@dataclass(frozen=True)
class Limits:
    message_size: int = _setting(MAX_MESSAGE, _message_size)
    manifest_size: int = _setting(512 << 20, _size)
    region_size: int = _setting(4 << 30, _size)
    snapshot_size: int = _setting(2 << 30, _size)
    labels: int = _setting(32, _count)
    connections_per_user: int = _setting(50_000, _count)
    regions_per_user: int = _setting(50_000, _count)
    series_per_user: int = _setting(100_000, _count)
    windows_per_user: int = _setting(50_000, _count)
    cursors_per_user: int = _setting(16, _count)
    memory_per_user: int = _setting(32 << 30, _size)
    disk_per_user: int = _setting(16 << 30, _size)


@dataclass(frozen=True)
class Retention:
    age: float = _setting(90 * 86400.0, _span)
    size: int = _setting(32 << 30, _size)


@dataclass(frozen=True)
class Config:
    socket: str | None = _setting(None, _socket)
    attach_socket: str | None = _setting(None, _socket)
    state_dir: str | None = _setting(None, _path)
    backing: str = _setting("memfd", _backing)
    checkpoint_every: float = _setting(300.0, _short_span)
    access: Access = _table(Access)  # noqa: RUF009
    limits: Limits = _table(Limits)  # noqa: RUF009
    retention: Retention = _table(Retention)  # noqa: RUF009


def load_config(path: str) -> Config:
    return parse_config(read_config(path), path)


def read_config(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise ShmprofError(
            f"cannot read {path}: {error.strerror}", "Check the path and its permissions."
        ) from error


def parse_config(data: bytes, path: str) -> Config:
    try:
        if len(data) > MAX_FILE_SIZE:
            raise ValueError(f"it has more than {MAX_FILE_SIZE} bytes")
        return _build(Config, tomllib.loads(decode_edited(data)), "")
    except (ValueError, RecursionError) as error:
        raise ShmprofError(
            f"{path}: {error}", "Correct it; deploy/shmprof.toml shows the settings."
        ) from error


def _build(kind: type[T], values: dict[str, Any], prefix: str) -> T:
    known = {item.name: item.metadata for item in dataclasses.fields(kind)}  # type: ignore[arg-type]
    settings = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in known:
            similar = difflib.get_close_matches(name.lower(), known, 1)
            hint = f" (did you mean {prefix}{similar[0]}?)" if similar else ""
            raise ValueError(f"there is no setting {prefix}{key}{hint}")
        if "table" in known[name]:
            if not isinstance(value, dict):
                raise ValueError(f"{key} must be a table, written [{key}]")
            settings[name] = _build(known[name]["table"], value, f"{name}.")
            continue
        try:
            settings[name] = known[name]["parse"](value)
        except ValueError as error:
            raise ValueError(f"{prefix}{key} {error}") from None
    return kind(**settings)
