"""The arguments of `attach`, checked and in the form that libshmprof takes."""

import errno
import os

from shmprof.client.errors import AttachError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Protocol

    class HasFileno(Protocol):
        def fileno(self) -> int: ...


def descriptor(fd: "int | HasFileno") -> int:
    number = fd if isinstance(fd, int) else fd.fileno()
    if not 0 <= number < 2**31:
        raise AttachError(errno.EBADF, f"{number} is not a descriptor", "Give an open connection.")
    return number


def encode(text: "str | os.PathLike[str] | None") -> bytes | None:
    if text is None:
        return None
    if b"\0" in (encoded := os.fsencode(text)):
        raise AttachError(errno.EINVAL, f"{text!r} has a NUL character", "Remove it.")
    return encoded


def encode_labels(labels: "Mapping[str, object] | None") -> bytes | None:
    if labels is None:
        return None
    for key, value in labels.items():
        if not str(key).strip() or "=" in str(key) or "," in f"{key}{value}":
            raise AttachError(
                errno.EINVAL,
                f"{key!r}: {value!r} cannot be a process's label",
                "Leave out commas, and give a key that has no equals sign.",
            )
    return encode(",".join(f"{key}={value}" for key, value in labels.items()))
