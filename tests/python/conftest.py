import pytest

from tests.support.commands import run
from tests.support.python import CLIENT, OWN_VERSION, VERSIONS, interpreter, write


@pytest.fixture(
    params=[
        one if one == OWN_VERSION else pytest.param(one, marks=pytest.mark.wide) for one in VERSIONS
    ]
)
def python_version(request):
    return request.param


@pytest.fixture
def python(python_version):
    return interpreter(python_version)


@pytest.fixture
def execute(python, daemon):
    """Writes main.py and runs it, with the client at hand. It must print no warning or error."""

    def execute(text, *arguments, env=None, **options):
        env = CLIENT | daemon.env | {"SHMPROF_TIMEOUT": 60} | (env or {})  # on a busy machine
        result = run(python, write("main.py", text), *arguments, env=env, **options)
        assert result.stderr == ""
        return result.stdout

    return execute
