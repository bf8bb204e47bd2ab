import pytest

from tests.support.commands import shmprof
from tests.support.fleet import clickhouse_rows, duckdb_rows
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
