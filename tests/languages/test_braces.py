"""Finding code without a compiler, held against the functions that the compilers find."""

import pytest

from shmprof.languages.sources import find_code
from tests.support.commands import PROGRAMS, shmprof
from tests.support.stock import export_lcov

DECLARATIONS = {
    "a.h": """\
#define TWICE(x) \\
    do { f(x); f(x); } while (0)
/* int gone(void) { return 1; } */
BEGIN_DECLS(x) extern "C" {
typedef struct __attribute__((packed)) { int (*call)(int); } thing;
static const thing things[N(2)] = { { f }, { "){" }, { '{' } };
enum { A = F(1), B };
DECLARE(thing);
}
""",
    "a.hpp": """\
namespace n {
template <class T> class A : public B<T> { A() = default; virtual void f() const = 0; };
inline const char *text = R"x(" f() { )x";
}
""",
    "a.rs": """\
/// fn example() { }
pub trait T<'a> { fn f(&'a self, x: [u8; 4]); }
pub struct S { call: fn(u8) }
const TEXT: &str = r#"" fn f() { }"#;
""",
}
FUNCTIONS = {
    "old.c": "int f(a)\nint a;\n{ return HERE; }\n",
    "macro.c": "#include <x.h>\nDEFINE_HANDLER(HERE)\n",
    "member.hpp": "struct A {\n  A() : x{1}, y{2}\n  { HERE(); }\n};\n",
    "operator.hpp": "auto operator==(A a = {}) const -> bool\n{ return HERE; }\n",
    "lambda.hpp": "inline auto f =\n[] { HERE(); };\n",
    "digits.hpp": "int n = 1'000;\nint f() { return HERE + 2'0; }\n",
    "array.rs": "impl<'a> S<'a> {\n fn f(x: [u8; 4]) -> [[u8; 2]; 2]\n { HERE('}') }\n}\n",
    "marked.c": "int f() { g(); } // LCOV_EXCL_LINE\nint g() { HERE(); }\n",
}


@pytest.mark.parametrize("name", DECLARATIONS)
def test_declarations_are_no_code(name):
    assert not find_code(name, DECLARATIONS[name].encode(), True).lines


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_body_is_code(name):
    text = FUNCTIONS[name]
    line = text[: text.index("HERE")].count("\n") + 1
    assert max(find_code(name, text.encode(), True).lines) == line


def test_the_bodies_are_those_that_clang_counts(build):
    name = "sample.c"
    shmprof("run", "--", build.sample(), status=None)
    counted = set(export_lcov("shmprof.snapshot")[0][name]["DA"])
    text = (PROGRAMS / name).read_bytes()
    code, lines = find_code(name, text, True), enumerate(text.splitlines(), 1)
    written = {number for number, line in lines if line.strip()[:1] not in b"#/"}
    assert code.lines == counted & written
