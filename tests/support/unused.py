"""What `report` and SQL say has not run, and when each function last did."""

import json
from datetime import UTC, datetime
from time import time

from tests.support.commands import shmprof


def now():
    """Times are kept in milliseconds, so this is one that lies between all before and all after."""
    start = time()
    while time() < start + 0.003:
        pass
    return round(start + 0.0015, 3)


def never_run(since, *arguments, **options):
    period = [] if since is None else ["--since", f"@{since}"]
    command = ["report", "--never-run", "--json", *period, *arguments]
    return json.loads(shmprof(*command, **options).stdout)


def times_in(reported, key="functions"):
    """The last runs by name, in the report's order."""
    return {one["name"]: one["last_run"] for one in reported[key]}


def last_runs(*arguments, **options):
    command = ["report", "--by", "function", "--json", *arguments]
    return times_in(json.loads(shmprof(*command, **options).stdout))


def times_in_rows(rows):
    """The same from a query. DuckDB gives a time as an object, and ClickHouse as text."""
    return {
        row[0]: row[-1] and datetime.fromisoformat(str(row[-1])).replace(tzinfo=UTC).timestamp()
        for row in rows
    }
