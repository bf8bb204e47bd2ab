"""The API that the command line, tests and agents use to talk to a daemon."""

from shmprof.control.collector import Collector

__all__ = ["Collector"]
