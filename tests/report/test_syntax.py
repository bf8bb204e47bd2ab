"""The report's shortened lexers, against those of Pygments."""

import pytest
from pygments.lexers import get_lexer_for_filename

from shmprof.report.html import syntax
from tests.support.commands import PROGRAMS


@pytest.mark.parametrize("name", ["driver.c", "corners.c", "kinds.cpp", "shapes.hpp"])
def test_the_colours_are_those_of_the_stock_lexer(monkeypatch, name):
    path = PROGRAMS / name
    ours = syntax.coloured(name, path.read_text())
    monkeypatch.setitem(syntax._LEXERS, path.suffix, type(get_lexer_for_filename(name)))
    assert ours == syntax.coloured(name, path.read_text())
    assert {"", "k", "c"} <= {style for line in ours for style, _ in line}
