"""The cache of parses, and the processes that share the parsing."""

import os
import sys
from pathlib import Path

import pytest

from shmprof.languages.python import cache, parsing
from shmprof.languages.python.parsing import Parser, Settings

TEXT = b"a = 1\nif a:  # rare\n    b = 2\nc = 3\n"


@pytest.fixture(autouse=True)
def database(here, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here))
    return here / "shmprof" / cache._NAME


@pytest.fixture
def parsed(monkeypatch):
    """The texts that this process has given to coverage.py."""
    texts, parse = [], parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda *job: texts.append(job[0].text) or parse(*job))
    return texts


def statements(text=TEXT):
    return sorted(Parser(Settings.here()).parse(text).statements)


def test_an_unchanged_text_is_parsed_once_and_an_edited_one_again(parsed, database):
    edited = TEXT.replace(b"c = 3", b"# = 3")
    assert [statements(), statements(), statements(edited)] == [[1, 2, 3, 4]] * 2 + [[1, 2, 3]]
    assert parsed == [TEXT, edited]
    assert database.stat().st_mode & 0o077 == 0


def test_changed_settings_never_get_an_old_parse():
    assert statements() == [1, 2, 3, 4]
    assert sorted(Parser(Settings.here(), True).parse(TEXT).branches) == [(2, 3), (2, 4)]
    assert Parser(Settings.here()).parse(TEXT, with_outline=True).lines == b"\0\1\1\1\1"
    Path(".coveragerc").write_text("[report]\npartial_branches = rare")
    assert Parser(Settings.here(), True).parse(TEXT).excused == (2,)
    Path(".coveragerc").write_text("[report]\nexclude_also = rare")
    assert statements() == [1, 4]


@pytest.mark.parametrize("version", ["coverage.__version__", "sys.version"])
def test_another_version_of_a_tool_parses_again(parsed, monkeypatch, version):
    statements()
    monkeypatch.setattr(version, sys.version + "+")
    statements()
    assert parsed == [TEXT, TEXT]


@pytest.mark.parametrize("damage", ["entry", "file"])
def test_a_damaged_cache_is_replaced(parsed, database, damage):
    statements()
    old = b"\x94\1\2\3\4" if damage == "entry" else b"SQLite"
    database.write_bytes(database.read_bytes().replace(old, old[:-1] + b"\5"))
    assert (statements(), statements(), parsed) == ([1, 2, 3, 4], [1, 2, 3, 4], [TEXT, TEXT])


def test_a_cache_that_cannot_be_opened_only_costs_time(parsed, database):
    database.mkdir(mode=0o700, parents=True)
    assert (statements(), statements(), parsed) == ([1, 2, 3, 4], [1, 2, 3, 4], [TEXT, TEXT])


def test_a_full_cache_starts_again(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_PAGES", 10)
    keys = [bytes([number]) for number in range(12)]
    for key in keys:
        cache.save({key: bytes(4000)})
    assert cache.load([keys[0], keys[-1]]).keys() == {keys[-1]}


@pytest.mark.parametrize(
    ("python", "own"), [(sys.executable, 2), ("/bin/false", 4)], ids=["ok", "failing"]
)
def test_another_process_takes_half_of_the_texts(parsed, monkeypatch, python, own):
    monkeypatch.setattr(parsing, "_BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(sys, "executable", python)
    parser, texts = Parser(Settings("rare", "")), [b"\n" * blanks + TEXT for blanks in range(4)]
    parser.prepare(texts)
    found = [sorted(parser.parse(text).statements) for text in texts]
    assert (found, len(parsed)) == ([[1, 4], [2, 5], [3, 6], [4, 7]], own)
