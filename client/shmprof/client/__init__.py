"""
Coverage and named counters for a running Python process. See docs/python.md.

This package imports nothing but the standard library, and little of that.
"""

import sys

# Such a build lays objects out differently, and would crash on loading the extension.
if "t" in sys.abiflags:
    raise ImportError(
        "shmprof.client does not support free-threaded Python. Use a build with a GIL."
    )

from shmprof.client.attachment import attach, detach
from shmprof.client.errors import AttachError
from shmprof.client.metrics import Counter, Histogram

__all__ = ["AttachError", "Counter", "Histogram", "attach", "detach"]
