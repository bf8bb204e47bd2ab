import pytest

from tests.support.network import Network


@pytest.fixture
def network():
    with Network() as network:
        yield network
