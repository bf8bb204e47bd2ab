import pytest

from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc


@pytest.fixture(params=[CLANG, Gcc(MAIN_GCC).cc], ids=["clang", "gcc"])
def compiler(request):
    return request.param
