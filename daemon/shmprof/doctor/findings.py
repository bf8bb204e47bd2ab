"""What the doctor says."""

from enum import StrEnum
from typing import NamedTuple

from shmprof.protocol.errors import ShmprofError


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Finding(NamedTuple):
    """`check` is a word that scripts can rely on. `remedy` is what to do next."""

    verdict: Verdict
    check: str
    text: str
    remedy: str = ""

    @classmethod
    def of(cls, check: str, error: ShmprofError, verdict: Verdict = Verdict.PROBLEM) -> "Finding":
        return cls(verdict, check, error.cause, error.remedy)
