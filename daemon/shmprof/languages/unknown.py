"""The reader that stands for a format of manifest from a later release."""

from collections.abc import Iterator

from shmprof.languages.base import Language
from shmprof.mapping.build_map import Unmapped
from shmprof.mapping.listing import Functions
from shmprof.mapping.remarks import unknown_format, unreadable
from shmprof.profile.series import Series


class Unknown(Language):
    title = "unknown"

    def functions(self, series: Series) -> Functions:
        raise unknown_format(series.layout)

    def maps(self) -> Iterator[Unmapped]:
        for series in self.snapshot.by_build():
            yield Unmapped(series, unreadable(series, unknown_format(series.layout)))
