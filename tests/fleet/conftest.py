import pytest

from tests.support.commands import shmprof
from tests.support.fleet import clickhouse_rows, duckdb_rows
from tests.support.history import HOUR, History, midnight, record
from tests.support.network import Network


@pytest.fixture
def network():
    with Network() as network:
        yield network


@pytest.fixture(params=["duckdb", pytest.param("clickhouse", marks=pytest.mark.wide)])
def ask(request, network):
    """The rows of a query over ./store. `command` is the shmprof that prints it."""

    def ask(*arguments, command=shmprof):
        query = command("sql", *arguments, "--engine", request.param, "--from", "store").stdout
        assert query.replace("\n", "").isprintable()
        return duckdb_rows(query) if request.param == "duckdb" else clickhouse_rows(network, query)

    return ask


@pytest.fixture(scope="session")
def recorded(shared_directory, build):
    """Real deltas, for a `History`."""
    return record(shared_directory / "recording", build.driver())


@pytest.fixture
def history(recorded):
    """Two hosts' pushes on the last two days of January 2025 and on the first of February."""
    history = History(recorded)
    for hour in range(3, 72, 12):
        for host in ("a", "b"):
            history.push(host, midnight("2025-01-30") + hour * HOUR, has_loss=hour < 24)
    return history
