"""One small server in each language, for the tests of the pages. Each answers a line with 0."""

import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.commands import SHMPROF, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.go import Go
from tests.support.python import write

_C = """\
#include <stdio.h>
#define POSITIVE(n) ((n) > 0 ? 1 : 0)
static int buy(int amount) {
    if (amount > 100)
        return 1; // dear
    return !POSITIVE(amount); // bought
}
static int sell(int amount) {
    switch (amount) {
    case 1:
        return 0; // sold
    case 2:
        return 2;
    }
    return 3;
}
int main(void) {
    for (char line[99]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("%d\\n", line[0] == 'b' ? buy(1) : sell(1));
}
"""
_CPP = """\
#include <cstdio>
template <class T> int buy(T amount) {
    if (amount > 100)
        return 1; // dear
    return 0; // bought
}
int sell(int amount) {
    auto refund = [] { return 2; };
    return amount > 1 ? refund() + buy(0.5) : 0; // sold
}
int main() {
    for (char line[99]; fgets(line, sizeof line, stdin); fflush(stdout))
        printf("%d\\n", line[0] == 'b' ? buy(1) : sell(1));
}
"""
_RUST = """\
fn buy<T: Into<f64>>(amount: T) -> i32 {
    if amount.into() > 100.0 {
        return 1; // dear
    }
    0 // bought
}
fn sell(amount: Option<i32>) -> i32 {
    amount.unwrap_or_else(|| buy(0.5)) // sold
}
fn main() {
    for line in std::io::stdin().lines() {
        let is_buying = line.unwrap().starts_with('b');
        println!("{}", if is_buying { buy(1) } else { sell(Some(0)) });
    }
}
"""
_GO = """\
package main

import ("bufio"; "fmt"; "os")

func buy(amount int) int {
	if amount > 100 {
		return 1 // dear
	}
	return 0 // bought
}
func sell(amount int) int {
	return amount - 1 // sold
}
func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(map[byte]func(int) int{'b': buy, 's': sell}[lines.Text()[0]](1))
	}
}
"""
_PYTHON = '''\
import functools, sys

@functools.singledispatch
def buy(amount):
    """It takes any amount."""
    if amount > 100:
        return 1  # dear
    return 0  # bought

def sell(amount):
    for _ in range(amount):
        return 0  # sold

for line in sys.stdin:
    print(buy(1) if line[0] == "b" else sell(1), flush=True)
'''


class Shop(NamedTuple):
    name: str
    text: str
    command: list[str]

    def line(self, words):
        return next(at for at, line in enumerate(self.text.splitlines(), 1) if words in line)


def open_shop(kind):
    """Builds it in the current directory. It takes the requests `buy` and `sell`."""
    if kind.startswith("python"):
        write("shop.py", _PYTHON)
        flags = ["--counts"] * (kind == "python")
        command = [SHMPROF, "run", "--python", "--branch", *flags, "--", sys.executable, "shop.py"]
        return Shop("shop.py", _PYTHON, command)
    if kind == "rust":
        write("src/main.rs", _RUST)
        write("Cargo.toml", '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n')
        shmprof("cargo", "--coverage", "build", "--offline", "--target-dir", "target")
        return Shop("main.rs", _RUST, [str(next(Path("target").absolute().rglob("debug/shop")))])
    if kind == "go":
        write("shop.go", _GO)
        write("go.mod", "module shop\n\ngo 1.22\n")
        Go().ours("build", "-o", "shop")
        return Shop("shop.go", _GO, [str(Path("shop").absolute())])
    name, text = ("shop.cpp", _CPP) if kind == "c++" else ("shop.c", _C)
    write(name, text)
    compiler = Gcc(MAIN_GCC).cc if kind == "gcc" else CLANG
    shmprof("cc", "--coverage", compiler, name, "-o", "shop")
    return Shop(name, text, [str(Path("shop").absolute())])
