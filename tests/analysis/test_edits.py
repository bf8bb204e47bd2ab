"""What an edit of a text could change: some functions, or more."""

import textwrap

import pytest

from shmprof.languages.sources import compare

C = """\
#include <stdio.h>
#define LIMIT (3)
static int total;
static int one(void) { return 1; /* } */ }
int two(int x) {
    puts("// { not a comment");
    return x - -1;
}
#ifdef FAST
int three(void) { return '}'; }
#endif
"""
CPP = """\
namespace shop {
class API(x) Cart : public Base {
public:
    int size() const { return count; }
    constexpr int most() { return 4; }
private:
    int count = 0;
};
const char *text() { return R"x(" // )x"; }
}
"""
RUST = """\
const LIMIT: u8 = 3;
/* a /* nested */ "comment */
fn pick<'a>(a: &'a str, b: [u8; 2]) -> &'a str { let _ = "//"; a }
impl<F: Fn(u8)> Cart<F> {
    fn size(&self) -> u8 { 1 }
}
const fn most() -> u8 { 4 }
"""
PYTHON = """\
import os
LIMIT = 3
def one(x=1):
    return 1
def two():
    "Two."
    return 2
@route("/")
def home():
    "Home."
    return 3
class Cart:
    def size(self):
        return 4
if os.name:
    def five():
        return 5
"""
ONE = "static int one(void) { return 1; /* } */ }\n"
TWO = 'def two():\n    "Two."\n    return 2\n'
OUTSIDE = "outside"


@pytest.mark.parametrize(
    ("path", "text", "edits", "expected"),
    [
        ("a.c", C, ["return 1;", "return  1 ; // same\n", "\n", "\r\n"], []),
        ("a.c", C, ["#define LIMIT (3)", "#  define LIMIT /* is */ \\\n (3) // three"], []),
        ("a.c", C, [ONE, "", "#ifdef", ONE + "#ifdef"], []),
        ("a.c", C, ["int two", "static int new(void) { return 0; }\nint two"], []),
        ("a.c", C, ["return 1", "return 2"], [4]),
        ("a.c", C, ["not a comment", "no comment"], [5]),
        ("a.c", C, ["- -1", "--1"], [5]),
        ("a.c", C, ["'}'", "'{'"], [10]),
        ("a.c", C, [ONE, ""], [4]),
        ("a.c", C, ["LIMIT (3)", "LIMIT(3)"], OUTSIDE),
        ("a.c", C, ["int total", "long total"], OUTSIDE),
        ("a.c", C, ["int x", "long x"], OUTSIDE),
        ("a.c", C, ["    return x", "#define puts(x)\n    return x"], OUTSIDE),
        ("a.c", C, ["int two", "static int puts(char *s) { return 0; }\nint two"], OUTSIDE),
        (
            "a.c",
            C,
            ["int two", "static __attribute__((constructor)) void f() {}\nint two"],
            OUTSIDE,
        ),
        ("a.c", C, ["    return x", "#if A\n{\n#else\n{\n#endif\n}    return x"], OUTSIDE),
        ("a.c", C, [ONE, "", "#endif", ONE + "#endif"], [4]),
        ("a.cpp", CPP, ["return count", "return 0"], [4]),
        ("a.cpp", CPP, ['// )x"', '// more)x"'], [9]),
        ("a.cpp", CPP, ["count = 0", "count = 1"], OUTSIDE),
        ("a.cpp", CPP, ["return 4", "return 5"], OUTSIDE),
        ("a.cpp", CPP, ["private:", "    int cost() { return 1; }\nprivate:"], OUTSIDE),
        ("a.rs", RUST, ["nested", "other", "{ 1 }", "{\n1 // one\n}"], []),
        ("a.rs", RUST, ["const fn", "fn new() {}\nconst fn"], []),
        ("a.rs", RUST, ["; a }", '; "" }'], [3]),
        ("a.rs", RUST, ["{ 1 }", "{ 2 }"], [5]),
        ("a.rs", RUST, ["{ 4 }", "{ 5 }"], OUTSIDE),
        ("a.rs", RUST, ["    fn size", "    fn drop(&mut self) {}\n    fn size"], OUTSIDE),
        ("a.py", PYTHON, ["return 1", "return (1)  # same\n", '"Two."', "'Two.'"], []),
        ("a.py", PYTHON, [TWO, "", "def one", TWO + "def one"], []),
        ("a.py", PYTHON, ["class Cart", "def new():\n    pass\nclass Cart"], []),
        ("a.py", PYTHON, ["return 2", "return 0", "return 3", "return 0"], [5, 8]),
        ("a.py", PYTHON, ["return 4", "return 0", "return 5", "return 0"], [13, 16]),
        ("a.rs", RUST, ["const fn", "/// Words.\nconst fn"], []),
        ("a.rs", RUST, ["const fn", "/// ```\n/// most();\n/// ```\nconst fn"], OUTSIDE),
        ("a.py", PYTHON, ["return 2", "yield 2"], OUTSIDE),
        ("a.py", PYTHON, ["LIMIT = 3", "LIMIT = 4"], OUTSIDE),
        ("a.py", PYTHON, ["x=1", "x=UNDEFINED"], OUTSIDE),
        ("a.py", PYTHON, ['"/"', '"/home"'], OUTSIDE),
        ("a.py", PYTHON, ["Home.", "Away."], OUTSIDE),
        ("a.py", PYTHON, [TWO, ""], OUTSIDE),
        ("a.py", PYTHON, ["return 2", "break"], OUTSIDE),
        ("a.py", PYTHON, ["class Cart", "def len(x):\n    pass\nclass Cart"], OUTSIDE),
        ("a.py", PYTHON, ["if os", "    def __bool__(self):\n        pass\nif os"], OUTSIDE),
        (
            "a.py",
            PYTHON,
            ["    def five():\n        return 5", "    pass\ndef five():\n    return 5"],
            OUTSIDE,
        ),
        ("a.txt", "a", ["a", "a "], OUTSIDE),
    ],
)
def test_an_edit_is_of_the_functions_that_start_on_these_lines(path, text, edits, expected):
    edited = text
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in edited
        edited = edited.replace(old, new)
    functions, reach = compare(path, text.encode(), edited.encode())
    assert (OUTSIDE if reach else sorted(lines.start for lines in functions)) == expected


def test_a_python_function_cannot_move_below_a_statement_that_may_call_it():
    caller, called, call = "def f():\n    g()\n", "def g():\n    pass\n", "f()\n"
    texts = (
        textwrap.dedent(one).encode() for one in (caller + called + call, caller + call + called)
    )
    assert compare("a.py", *texts).reach
