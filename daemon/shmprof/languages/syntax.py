"""What a language can tell from the text of a source file, with no build."""

from collections.abc import Collection
from typing import ClassVar

from shmprof.languages.code import Code
from shmprof.languages.edit import Edit, Reach


class Syntax:
    """
    A language needs only `suffixes`. These methods then give the cautious answers, as they do for
    a file in no known language: any line may have code, and any change may affect anything.
    """

    suffixes: ClassVar[Collection[str]] = ()

    def find_code(self, path: str, text: bytes, with_markers: bool) -> Code | None:
        """None if it cannot be parsed."""
        return Code({at for at, line in enumerate(text.splitlines(), 1) if line.strip()})

    def compare(self, path: str, built: bytes, other: bytes) -> Edit:
        return Edit((), Reach.NOTHING if built == other else Reach.ALL)

    def is_test_file(self, path: str) -> bool:
        """Whether it is by convention one that holds tests, and that only their runner loads."""
        return False
