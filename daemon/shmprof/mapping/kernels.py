"""What the kernels of daemon/c that read maps have in common, and the one that writes tables."""

import numpy as np

from shmprof.mapping.coverage import Rows
from shmprof.profile.kernels import Argument, call
from shmprof.protocol.errors import MalformedError

# As in daemon/c/numbers.h.
_REFUSALS = {
    -1: "its map is damaged",
    -2: "its map describes more lines or paths than any program of its size has",
    -3: "there is not enough memory to read its map",
}


def read_map(kernel: str, *arguments: Argument) -> int:
    """Call a kernel that may refuse a map."""
    if (result := call(kernel, *arguments)) < 0:
        raise MalformedError(_REFUSALS[result])
    return result


def format_rows(prefix: bytes, rows: Rows) -> bytes:
    """A line for each row, with commas between its numbers. A negative one becomes `-`."""
    rows = np.ascontiguousarray(rows, np.int64)
    text = np.empty(len(rows) * (len(prefix) + 20 * rows.shape[1]), np.uint8)
    return text[: call("format_rows", text, prefix, len(prefix), rows, *rows.shape)].tobytes()
