import pytest

from tests.support.browser import Browser


@pytest.fixture(scope="session")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """A test fails if a script of its pages does."""
    chromium.resize(1200, 800)
    yield chromium
    chromium.get("about:blank")
    assert chromium.errors() == []
