"""Where Go has code, and what a change of it can affect, going by the text alone."""

import pytest

from shmprof.languages.edit import Reach
from shmprof.languages.sources import compare, find_code

TEXT = """package shop

type Hook func(int) struct{ a int }

var hooks = []func(){
	first,
}

var late = func() {
	first()
}

//go:noinline
func first() interface{ M() } {
	// A brace: }
	return get(`{
func inside() {`, '}')
}

func (b *Basket[T]) Add(
	amount int,
) {
	b.total += amount
}

func inAssembly()

func _() {
	check()
}

func init() { one() }

func init() { two() }
"""


def test_only_bodies_have_code_and_tests_have_none():
    assert sorted(find_code("a.go", TEXT.encode(), True).lines) == [
        9,
        10,
        14,
        16,
        17,
        22,
        23,
        32,
        34,
    ]
    assert not find_code("a_test.go", TEXT.encode(), True).lines


def test_testdata_has_no_code_unless_it_is_above_the_checkout(here):
    (here / "testdata/project/.git").mkdir(parents=True)
    assert find_code(f"{here}/testdata/project/a.go", TEXT.encode(), True).lines
    assert not find_code(f"{here}/testdata/project/testdata/a.go", TEXT.encode(), True).lines


@pytest.mark.parametrize(
    ("old", "new", "starts", "reach"),
    [
        ("A brace", "No brace", [], Reach.NOTHING),
        ("{ one() }", "{\n\tone()\n}", [], Reach.NOTHING),
        ("\n", "\r\n", [14], Reach.NOTHING),  # in a raw string, which errs towards more tests
        ("+= amount", "-= amount", [20], Reach.NOTHING),
        ("two()", "three()", [34], Reach.NOTHING),
        ("return get", "return\nget", [14], Reach.NOTHING),
        ("func inAssembly()", "func inAssembly()\nfunc helper() {}", [], Reach.NOTHING),
        ("func inAssembly()", "func inAssembly()\nfunc min() {}", [], Reach.PROGRAM),
        ("func inAssembly()", "func inAssembly()\nfunc (b B) String() {}", [], Reach.PROGRAM),
        ("two() }", "two() }\nfunc init() {}", [], Reach.PROGRAM),
        ("//go:noinline\n", "", [14], Reach.PROGRAM),
        ("amount int", "amount uint", [20], Reach.PROGRAM),
        ("\tfirst()", "\tsecond()", [], Reach.PROGRAM),
        ("package shop", "//go:build linux\npackage shop", [], Reach.PROGRAM),
    ],
)
def test_a_change_is_in_functions_or_reaches_the_program(old, new, starts, reach):
    edit = compare("a.go", TEXT.encode(), TEXT.replace(old, new).encode())
    assert ([lines.start for lines in edit.functions], edit.reach) == (starts, reach)


def test_a_comment_that_holds_c_is_code():
    text = b'package p\n// int one() { return 1; }\nimport "C"\n'
    assert compare("c.go", text, text.replace(b"1", b"2")).reach == Reach.PROGRAM
