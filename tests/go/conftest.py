import functools
from types import SimpleNamespace

import pytest

from tests.support.go import MAIN_GO, OTHER_GOS, Go, copy_program


@pytest.fixture(params=[MAIN_GO, *(pytest.param(one, marks=pytest.mark.wide) for one in OTHER_GOS)])
def go(request):
    return Go(request.param)


@pytest.fixture(scope="session")
def build_driver(shared_directory):
    @functools.cache
    def build_driver(version):
        directory = shared_directory / f"go-{version}"
        source = copy_program(directory / "source")
        ours, stock = Go(version).build_both(source, directory)
        return SimpleNamespace(source=source, ours=ours, stock=stock)

    return build_driver


@pytest.fixture
def built(go, build_driver):
    """The test program, from each release of Go."""
    return build_driver(go.version)


@pytest.fixture
def driver(build_driver):
    """Our build of it, from the main release."""
    return build_driver(MAIN_GO).ours
