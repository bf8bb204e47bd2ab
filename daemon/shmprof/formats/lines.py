"""The rules that the export functions take."""

from shmprof.mapping.rules import PathRules

__all__ = ["PathRules"]
