"""
Our lines, functions and branches against those of llvm-cov and gcov, for every compiler.

`make soak` sets SEEDS, for more generated programs.
"""

import json
import os
from pathlib import Path

import pytest

from shmprof.formats.export import to_lcov
from shmprof.formats.files import expand, load
from shmprof.profile.snapshot import merge
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import MAIN_VERSION
from tests.support.conda import programs_of
from tests.support.debian import lua_sources, source_of
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.generator import generate
from tests.support.genhtml import AS_STOCK, assert_genhtml_takes
from tests.support.oracles import (
    NEWEST,
    LlvmCov,
    assert_same,
    gcov_facts,
    our_facts,
    total_of,
)
from tests.support.python import write
from tests.support.stock import run_stock

SEEDS = int(os.environ.get("SEEDS", "1"))
STANDARDS = {"c": "-std=gnu11", "cpp": "-std=gnu++17"}

# Errors and coroutines leave functions by longjmp.
LUA_SCRIPT = """
    local words = {}
    for n = 1, 300 do words[n] = ("%x:%s"):format(n * 7919 % 1000, n / 4) end
    table.sort(words)
    local text = table.concat(words, " "):gsub("(%d+):", "%1="):upper()
    for n = 1, 20 do assert(not pcall(function() return text.missing[n] + nil end)) end
    local counter = coroutine.wrap(function() for n = 1, 9 do coroutine.yield(n << 2) end end)
    local object = setmetatable({}, {__index = function(_, key) return key .. counter() end})
    assert(load("return " .. #object.a .. " // 2")() == 1 and not load("goto nowhere"))
    collectgarbage()
"""
DOCTEST_EXAMPLES = ["templated_test_cases", "subcases", "logging"]


def stock_files():
    return merge([load(path) for path in expand(["."])])


def check_llvm(version, *command, kinds=("line", "function", "branches"), **options):
    """
    One run writes a stock profile, which both sides read. Returns what each has made of it.

    llvm-cov 14 and 16 omit a line of code that starts with skipped text, and newer ones list it.
    So there the newest is the judge, and the compiler's own must agree on all lines that it lists.
    """
    tools, profiles = f"{{}}-{version}", run_stock(*command, directory=".", **options)[1]
    oracle, ours = LlvmCov(tools, profiles, command[0]), our_facts(stock_files(), command[0])
    if version < 19:
        lines = oracle.lines()
        assert_same({key: ours.facts.get(key) for key in lines}, lines, ["line"])
        oracle = LlvmCov(tools, profiles, command[0], reader=NEWEST)
    assert_same(ours.facts, oracle.facts(), kinds)
    return ours, oracle


def check_gcc(gcc, *command, **options):
    run(*command, **options)
    ours = our_facts(stock_files(), command[0])
    assert_same(ours.facts, gcov_facts(gcc, sorted(Path().rglob("*.gcda"))))
    return ours


def check_genhtml(*tolerated):
    Path("ours.lcov").write_bytes(to_lcov(stock_files(), ["program"])[0])
    assert_genhtml_takes("ours.lcov", *tolerated)


def compile_with(compiler, *arguments):
    shmprof("cc", "--coverage", compiler, "-w", *arguments, "-o", "program")
    return Path("program").absolute()


def clang_for(language, version):
    return f"clang{'++' * (language == 'cpp')}-{version}"


def gcc_for(language, gcc):
    return gcc.tool("g++" if language == "cpp" else "gcc")


def tools_with_conditions(version):
    """Debian has no clang 18, the first with MC/DC, which numbers paths in its own way."""
    if version != 18:
        return f"{{}}-{version}"
    return f"{programs_of('clangxx=18', 'compiler-rt=18', 'llvm-tools=18')}/{{}}"


def check_generated_for_clang(daemon, version, language, seed, functions):
    units = generate(".", seed, language, functions)
    program = compile_with(clang_for(language, version), STANDARDS[language], *units)
    ours, _ = check_llvm(version, program)
    run(program, env=daemon.env)
    program.unlink()
    assert our_facts(daemon.snapshot()).facts == ours.facts


def check_generated_for_gcc(daemon, gcc, language, seed, functions, level="-O0"):
    units = generate(".", seed, language, functions)
    program = compile_with(gcc_for(language, gcc), STANDARDS[language], level, *units)
    ours = check_gcc(gcc, program)
    run(program, env=daemon.env)
    for path in [program, *Path().glob("*.gcno")]:
        path.unlink()
    assert our_facts(daemon.snapshot()).facts == ours.facts


def test_a_small_generated_program_from_clang(daemon):
    check_generated_for_clang(daemon, MAIN_VERSION, "cpp", 1, 3)


def test_a_small_generated_program_from_gcc(daemon):
    check_generated_for_gcc(daemon, Gcc(MAIN_GCC), "cpp", 1, 3)


@pytest.mark.wide
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("language", STANDARDS)
def test_generated_programs_from_clang(daemon, version, language, seed):
    check_generated_for_clang(daemon, version, language, f"{version} {seed}", 16)


@pytest.mark.wide
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(("language", "level"), [("c", "-O0"), ("cpp", "-O0"), ("cpp", "-O2")])
def test_generated_programs_from_gcc(daemon, gcc, language, level, seed):
    functions = 16 if level == "-O0" else 6
    check_generated_for_gcc(daemon, gcc, language, f"{gcc.major} {seed}", functions, level)


def build_lua(compiler):
    flags, files = lua_sources(Path().absolute())
    return compile_with(compiler, *flags, "-O0", *files, "-lm")


@pytest.mark.wide
def test_lua_from_clang(version):
    ours, oracle = check_llvm(version, build_lua(f"clang-{version}"), "-e", LUA_SCRIPT)
    assert total_of(ours.coverage, "branches") == oracle.totals("branches")
    assert total_of(ours.coverage, "functions") == oracle.totals("functions")
    if version == MAIN_VERSION:
        check_genhtml(AS_STOCK)


@pytest.mark.wide
def test_lua_from_gcc(gcc):
    check_gcc(gcc, build_lua(gcc.cc), "-e", LUA_SCRIPT)
    if gcc.major == MAIN_GCC:
        check_genhtml(AS_STOCK)


def build_doctest(compiler):
    """Its examples fail on purpose. They are compiled as one unit, to save time."""
    top = source_of("doctest", Path("doctest").absolute())
    examples = "".join(f'#include "examples/all_features/{one}.cpp"\n' for one in DOCTEST_EXAMPLES)
    flags = ["-std=c++17", f"-I{top}", "-DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN"]
    return compile_with(compiler, *flags, write("examples.cpp", examples))


@pytest.mark.wide
def test_doctest_from_clang(version):
    ours, _ = check_llvm(version, build_doctest(f"clang++-{version}"), status=None)
    assert "several functions called" not in str(ours.remarks.notes)
    if version == MAIN_VERSION:
        check_genhtml(AS_STOCK)


@pytest.mark.wide
def test_doctest_from_gcc(gcc):
    check_gcc(gcc, build_doctest(gcc.tool("g++")), status=None)
    if gcc.major == MAIN_GCC:
        check_genhtml(AS_STOCK)


@pytest.mark.wide
@pytest.mark.parametrize("detail", ["block", "branch", "condition"])
def test_rust(detail):
    """Branches are not a stable option of rustc yet."""
    command = ["rustc", "--crate-name", "program", "--edition=2021", "-Awarnings"]
    command += ["-Cinstrument-coverage", f"-Zcoverage-options={detail}", PROGRAMS / "features.rs"]
    run("shmprof-rustc", *command, env={"RUSTC_BOOTSTRAP": 1})
    kinds = ["line", "function", *["branches"] * (detail != "block")]
    ours, _ = check_llvm(MAIN_VERSION, Path("program").absolute(), kinds=kinds)
    assert "several functions called" not in str(ours.remarks.notes)
    check_genhtml()


@pytest.mark.wide
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("language", STANDARDS)
@pytest.mark.parametrize("version", [18, 19, MAIN_VERSION, 23])
def test_conditions_of_generated_programs(daemon, version, language, seed):
    units = generate(".", f"conditions {version} {seed}", language, 12)
    flags = [STANDARDS[language], "-fcoverage-mcdc"]
    tools = tools_with_conditions(version)
    program = compile_with(
        tools.format("clang++" if language == "cpp" else "clang"), *flags, *units
    )
    run(program, env=daemon.env)
    oracle = LlvmCov(tools, run_stock(program, directory=".")[1], program, reader=NEWEST)
    assert_same(our_facts(daemon.snapshot()).facts, oracle.facts(), ["decisions"])


@pytest.mark.wide
@pytest.mark.parametrize("version", [19, MAIN_VERSION, 23])
def test_the_total_of_conditions_equals_that_of_llvm_cov(daemon, version):
    """No decision lies wholly in a macro, since the totals of llvm-cov leave those out."""
    source = """
        #define IS_ODD(n) ((n) & 1)
        int some(int n) { return (n & 2 && IS_ODD(n)) || n > 5 || (n < 0 && n & 8); }
        int constant(int n) { return (n > 1 && 1) || 0 || n == 0; }
        int unused(int n) { return n && n > 2; }
        int main(void) { for (int n = 0; n < 7; n++) some(n), constant(n); }
    """
    program = compile_with(f"clang-{version}", "-fcoverage-mcdc", write("main.c", source))
    run(program, env=daemon.env)
    oracle = LlvmCov(f"{{}}-{version}", run_stock(program, directory=".")[1], program)
    total = json.loads(shmprof("report", "--json", env=daemon.env).stdout)["total"]["conditions"]
    assert (total["hit"], total["found"]) == oracle.totals("mcdc")
    assert 0 < total["hit"] < total["found"]


@pytest.mark.wide
@pytest.mark.parametrize("version", [23])
def test_a_decision_inside_a_condition_has_its_own_conditions(daemon, version):
    """Only LLVM 23 counts those. Its llvm-cov is not at hand, so the values follow from main()."""
    source = """
        int same(int n) { return n; }
        int nested(int a, int b, int c, int d) {
            return a &&
                same(b || c) && d;
        }
        int main(void) { nested(0, 0, 0, 0), nested(1, 0, 0, 0), nested(1, 1, 0, 1); }
    """
    program = compile_with(f"clang-{version}", "-fcoverage-mcdc", write("main.c", source))
    run(program, env=daemon.env)
    facts = our_facts(daemon.snapshot()).facts
    shown = {line: found for (_, kind, line), found in facts.items() if kind == "decisions"}
    assert shown == {3: [[1, 2]], 4: [[1]]}


@pytest.mark.wide
@pytest.mark.parametrize("version", [19, MAIN_VERSION, 23])
def test_single_bytes_give_marks(daemon, version):
    """llvm-cov adds up the marks of a macro's uses, and we do not."""
    flags = ["-mllvm", "-enable-single-byte-coverage", *generate(".", "bytes", "c")]
    program = compile_with(f"clang-{version}", *flags)
    run(program, env=daemon.env)
    oracle = LlvmCov(f"{{}}-{version}", run_stock(program, directory=".")[1], program)
    ours = our_facts(daemon.snapshot())

    def mark(count):
        if isinstance(count, list):
            return sorted([min(arm, 1) for arm in branch] for branch in count)
        return min(count, 1)

    marks = {key: mark(count) for key, count in oracle.facts().items()}
    kinds = ["line", "function", *["branches"] * (version >= 23)]
    assert_same(ours.facts, marks, kinds)
    assert not any(file.is_counted for file in ours.coverage.values())
