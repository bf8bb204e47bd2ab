"""The commands of the pages on building, threads, GCC and Go."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.go import Go
from tests.support.guides import blocks, follow
from tests.support.python import write

GO_SERVER = """package main

import "example.com/shop/cart"

func main() { println(cart.Total(2)) }
"""
GO_CART = """package cart

func Total(items int) int {
	return 3 * items
}

func Empty() bool {
	return true
}
"""
GO_TEST = """package cart

import "testing"

func TestEmpty(t *testing.T) { Empty() }
"""


@pytest.mark.wide
def test_each_way_to_build_c_gives_a_program_that_attaches(start):
    shutil.copy(PROGRAMS / "corners.c", "main.c")
    wrapped, unwrapped, _ = blocks("docs/building.md", "sh")
    builds = [*((line, "./main") for line in wrapped.splitlines()), (unwrapped, "./a.out")]
    steps = [f"{line}\nshmprof run -- {program}\nshmprof show\n" for line, program in builds]
    said = follow(steps, start)
    assert re.findall(r"front-end|IR", said) == ["front-end", "IR", "front-end", "front-end"]


@pytest.mark.wide
def test_cargo(start):
    run("cargo", "init", "--name", "shop", "--vcs", "none", "--quiet")
    write(Path("src/main.rs"), "fn main() {}\n#[test]\nfn tested() {}\n")
    *_, commands = blocks("docs/building.md", "sh")
    said = follow([commands, "shmprof show\n"], start)
    assert re.search(r"1 passed.* 1 +\S*tested", said, re.DOTALL)
    for profile, kind in (("debug", "front-end"), ("release", "IR")):
        shmprof("run", "-o", "built.snapshot", "--", f"target/{profile}/shop")
        assert kind in shmprof("show", "built.snapshot").stdout


def test_threads(start):
    shutil.copy(PROGRAMS / "endless.c", "server.c")
    assert "it has lanes" in follow(blocks("docs/threads.md", "sh"), start)


def test_gcc(start):
    Path("main.c").write_text("int main(int n, char **_) {\nif (n > 1)\nreturn 1;\nreturn 0;\n}\n")
    said = follow(blocks("docs/gcc.md", "sh"), start)
    assert "warning" not in said
    assert re.search(r"main.c +3/4.*GCC Code Coverage Report.*\nmain.c +4 +3 ", said, re.DOTALL)


@pytest.mark.wide
def test_go(start):
    write(Path("go.mod"), "module example.com/shop\n\ngo 1.22\n")
    write(Path("cmd/server/main.go"), GO_SERVER)
    write(Path("cart/cart.go"), GO_CART)
    write(Path("cart/cart_test.go"), GO_TEST)
    settings = shlex.join(f"{name}={value}" for name, value in Go().env.items())
    said = follow([f"export {settings}\n", *blocks("docs/go.md", "sh")], start)
    assert re.search(r"Total\s+100.0%.*Empty\s+0.0%.*ok\s+example.com/shop/cart", said, re.DOTALL)
    tested = shmprof("export", "--format", "lcov", "-o", "-", "shmprof.snapshot").stdout
    assert "FNDA:1,cart.Empty" in tested
