"""
Seeded C and C++ programs, laid out in ways that make lines hard to count.

Each is deterministic. It ends because every loop, jump and call uses up some fuel.
"""

import random
from pathlib import Path

_PRELUDE = """\
#pragma once
#include <stdlib.h>
extern unsigned state;
extern int fuel;
static inline int roll(int n) { return ((state = state * 1103515245u + 12345u) >> 16) % n; }
static inline int more(void) {
    return fuel > 0 && fuel-- &&
           roll(4);
}
#define NOTHING
#define SAME(a) a
#define BOTH(a, b) ((a) && (b))
#define EITHER(a, b) ((a) || \\
                      (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define LARGEST(a, b, c) LARGER(LARGER(a, b), c)
#define IS_ODD (x & 1)
#define IS_RARE BOTH(IS_ODD, !roll(3))
#define CHECK(a) do { if (!(a)) return x; } while (0)
#define TWICE(statement) do { statement; statement; } while (0)
#define REPEAT for (int turn = 0; turn < 3 && more(); turn++)
#define OPEN {
#define CLOSE }
#define DEFINE(name, value) static int name(int x) { if (x & 2) return value; return 1; }
"""
_CPP_PRELUDE = """\
struct Guard {
    int &x;
    explicit Guard(int &x) : x(x) { if (x & 4) x++; }
    ~Guard() { x += roll(2) ? 1 : 2; }
};
struct Base { virtual ~Base() {} virtual int get() { return 1; } int field = roll(2) ? 3 : 4; };
struct Derived : Base { int get() override { return field > 3 || roll(2); } };
"""


class _Writer:
    """Writes the functions of one program. A `~` stands for a space or the end of a line."""

    def __init__(self, seed, is_cpp):
        self.chance, self.is_cpp = random.Random(seed), is_cpp
        self.files, self.callees, self.serial = {}, [], 0
        self.in_template = False

    def name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def fill(self, forms, **parts):
        """One of the forms, with each $ and its letter replaced by a new part of that kind."""
        first, *rest = self.chance.choice(forms).split("$")
        return first + "".join(parts[piece[0]]() + piece[1:] for piece in rest)

    def condition(self, depth=2):
        forms = ["roll(2)", "roll(3)", "!roll(5)", "x & 2", "IS_ODD", "x < 0"] * 3 + ["0", "1"]
        forms += ["sizeof(T) > 1"] * 2 * self.in_template
        if depth and self.chance.random() < 0.6:
            forms = ["$c~&& $c", "$c ||~$c", "($c~|| $c)", "($c && $c)"] * 2
            forms += ["!($c)", "BOTH($c,~$c)", "EITHER($c, $c)", "IS_RARE", "SAME($c)", "($v) > 1"]
        return self.fill(
            forms, c=lambda: self.condition(depth - 1), v=lambda: self.value(depth - 1)
        )

    def value(self, depth=2):
        forms = ["roll(7)", "x % 5", "3"]
        if depth and self.chance.random() < 0.7:
            forms = ["(($c)~? $v~: $v)", "$v +~$v", "LARGER($v, 2)", "LARGEST(1, $v, roll(4))"]
            forms += ["($c)", "(roll(2) ?: $v)"]
            forms += ["(more() ? $f(~$v) : 0)"] * 4 * bool(self.callees)
        return self.fill(
            forms,
            c=lambda: self.condition(depth - 1),
            v=lambda: self.value(depth - 1),
            f=lambda: self.chance.choice(self.callees),
        )

    def statement(self, depth, in_loop=False):
        forms = ["x += $v;", "x ^= $v;", "x++;", "CHECK(roll(9) || $c);", "TWICE(x += $v);", ";"]
        forms += ["if ($c)~return $v;", "NOTHING x++; /* a comment~*/", "x++;\n\n// a comment\n"]
        forms += ["if (x < 0)~abort();"]
        forms += ["if ($c)~break;", "if ($c)~continue;"] * 2 * in_loop
        forms += ["if (!roll(6))~throw int($v);"] * self.is_cpp
        label = self.name("label")
        if depth and self.chance.random() < 0.8:
            forms = ["if ($c)~$b", "if ($c)~$b~else~$b", "if ($c) $b else if ($c)~$s"] * 2
            forms += ["while (more() && ($c))~$l", "do~$l~while (more());", "REPEAT~$l"]
            forms += [
                "for (int i = 0;~i < 3 && more();~i++)~$l",
                "for (;;) {~if (!more()) break;~$l}",
            ]
            forms += ["for (int i = 0; i < 3; i++) for (int j = 0; j < i; j++) if (roll(2)) x++;"]
            forms += ["switch ($v) {~case 0:~$s~case 1: case 2:~$s~break;~default:~$s~}"]
            forms += ["switch (roll(4)) {~case 0:~$s~break;~case 3:~return x;~}"]
            forms += [f"{{~{label}:~$s~if (more())~goto {label};~}}"]
            forms += [f"{{~if ($c) goto {label};~$b~{label}:~$s~}}"]
            forms += [f"{{~if (roll(2)) goto {label}; while (more()) {{~x++;~{label}: x++;~}} }}"]
            forms += [
                "{\n#if 0\nx--;\n#else\n$s\n#endif\n}",
                "{ $s\n#ifdef NEVER\nx--;\n\n#endif\n}",
            ]
            forms += [
                "{\n#include $i\n}",
                "if ($c) OPEN~$s~CLOSE",
                "if (!roll(8)) {~return x;~$s~}",
            ]
            if self.is_cpp:
                forms += ["try~$b~catch (int thrown) {~x += thrown;~$s~}"] * 2
                forms += ["try~$b~catch (long) {~x--;~} catch (...) {~if (roll(2)) throw;~}"]
                forms += ["{~Guard guard(x);~$s~}", "x += [&](int y) -> int {~$r~return y;~}($v);"]
                forms += [
                    "{ auto f = [&](auto y) -> int {~$r~return y; };~x += f(1) + f('a') % 2; }"
                ]
                forms += ["{~Derived one;~Base *base = &one;~x += base->get();~}"]
                forms += ["{ int all[] = {1, 2};~for (int one : all)~$l }"]
                forms += [
                    "if constexpr (sizeof(T) > 1)~{ x++; }~else~{ x += $v; }"
                ] * self.in_template
        return self.fill(
            forms,
            c=self.condition,
            v=self.value,
            s=lambda: self.statement(depth - 1, in_loop),
            r=lambda: self.statement(depth - 1),
            b=lambda: self.block(depth - 1, in_loop),
            l=lambda: self.block(depth - 1, True),
            i=lambda: self.included(depth - 1, in_loop),
        )

    def block(self, depth, in_loop=False):
        count = self.chance.randint(1, 2)
        return "{~" + "~".join(self.statement(depth, in_loop) for _ in range(count)) + "~}"

    def included(self, depth, in_loop):
        name = self.name("part") + ".inc"
        self.files[name] = self.lay_out(self.statement(depth, in_loop))
        return f'"{name}"'

    def lay_out(self, text):
        breaks = self.chance.choice([0, 0.2, 0.6, 1])
        first, *rest = text.split("~")
        return first + "".join(" \n"[self.chance.random() < breaks] + one for one in rest) + "\n"

    def function(self, prefix, is_template=False):
        name, self.in_template = self.name("function"), is_template
        if not is_template and self.chance.random() < 0.1:
            text = f"DEFINE({name}, IS_ODD ? {self.value(0)} : 2)"
        else:
            body = "~".join(self.statement(3) for _ in range(self.chance.randint(1, 3)))
            head = "template <class T>~" * is_template + f"{prefix}int {name}(int x)"
            text = f"{head}~{{~{body}~return x & 255;~}}"
        if self.chance.random() < 0.9:
            self.callees += [f"{name}<char>", f"{name}<long>"] if is_template else [name]
        self.in_template = False
        return self.lay_out(text)

    def unit(self, name, count):
        shared = list(self.callees)
        text = '#include "shared.h"\n'
        text += "".join(self.function(self.chance.choice(["", "static "])) for _ in range(count))
        call = "try { %s(turn); } catch (int) {}" if self.is_cpp else "%s(turn);"
        calls = [
            f"    fuel = 40; {call % one}\n" for one in self.callees if self.chance.random() < 0.9
        ]
        self.callees = shared
        return f"{text}void {name}(int turn) {{\n{''.join(calls)}}}\n"


def generate(directory, seed, language, functions=6):
    """Writes two units with that many functions each, and what they include. Returns the units."""
    writer = _Writer(seed, language == "cpp")
    header = _PRELUDE + _CPP_PRELUDE * writer.is_cpp
    for number in range(functions // 2 + 1):
        header += writer.function("static inline ", writer.is_cpp and number % 3 != 2)
    main = (
        "unsigned state;\nint fuel;\nvoid second(int turn);\n"
        "int main(void) { for (int turn = 0; turn < 9; turn++) first(turn), second(turn); }\n"
    )
    units = {
        f"first.{language}": writer.unit("first", functions) + main,
        f"second.{language}": writer.unit("second", functions),
    }
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, text in (writer.files | units | {"shared.h": header}).items():
        Path(directory, name).write_text(text)
    return [Path(directory, name).absolute() for name in units]
