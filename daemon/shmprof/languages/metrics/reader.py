"""Named counters behind the interface of a language."""

from dataclasses import replace

import numpy as np

from shmprof.languages.base import Language
from shmprof.languages.metrics.module import decode
from shmprof.mapping.listing import Functions
from shmprof.profile.series import Series


class Reader(Language):
    title = "named"

    def functions(self, series: Series) -> Functions:
        """Each metric stands as a function, with its value or its number of observations."""
        one = decode(series, self.snapshot.manifests[series.layout.build])
        kind, count = ("histogram", sum(one.buckets)) if one.bounds else ("counter", int(one.total))
        listed = Functions.of(f"a named {kind}", "count", [str(one)], [count])
        owners = {
            name: np.zeros(length, np.int64) for name, length in series.layout.lengths.items()
        }
        return replace(listed, owners=owners.copy, metric=one)
