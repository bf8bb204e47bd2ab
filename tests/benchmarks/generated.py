"""Large seeded projects, in C and in Python, of which some code runs and some does not."""

import random

C_STATEMENTS = [
    "if (value % {a} == 0) {{\n    sum += {b};\n  }} else {{\n    sum -= value / {a};\n  }}",
    "for (int at = 0; at < value % {a}; at++)\n    sum ^= at << 2;",
    'if (value < -{b} || sum > LIMIT)\n    return fail("the value <{a}> is out of range");',
    "/* Keep the sum small. */\n  sum = CLAMP(sum + value * {a}, {b});",
    "switch (value & 3) {{\n  case 0:\n    sum++;\n    break;\n  default:\n    sum *= {a};\n  }}",
    "while (sum > {b} && value > {a})\n    sum /= 2;",
]
C_HEADER = """\
#define LIMIT 100000
#define CLAMP(value, most) ((value) > (most) ? (most) : (value))
static inline int fail(const char *why) { return -why[0]; }
"""
PYTHON_STATEMENTS = [
    "if value % {a} == 0:\n        total += {b}\n    else:\n        total -= value // {a}",
    "for at in range(value % {a}):\n        total ^= at << 2",
    'if value < -{b}:\n        raise ValueError(f"{{value}} is out of range")',
    "# Keep the total small.\n    total = min(\n        total + value * {a},\n        {b},\n    )",
    "try:\n        total //= value % {a}\n    except ZeroDivisionError:\n        total = {b}",
    "total += sum(one for one in range({a}) if one != value)",
]


def _statements(kinds, chance):
    chosen = chance.choices(kinds, k=chance.randint(1, 5))
    return [one.format(a=chance.randint(2, 9), b=chance.randint(10, 99)) for one in chosen]


def write_c(top, files, functions):
    """`functions` is for each file. Returns the files to compile."""
    chance, texts = random.Random(1), {}
    for part in range(files):
        text, calls = '#include "common.h"\n\n', ""
        for number in range(functions - 1):
            name, body = f"work_{part}_{number}", "\n  ".join(_statements(C_STATEMENTS, chance))
            text += "static " * (number % 2)
            text += f"int {name}(int value) {{\n  int sum = 0;\n  {body}\n  return sum;\n}}\n\n"
            calls += f"  {name}(value + {number});\n" * (number % 4 > 0)
        texts[f"part{part}.c"] = f"{text}void part{part}(int value) {{\n{calls}}}\n"
    calls = "".join(f"    void part{at}(int);\n    part{at}(value);\n" for at in range(files))
    loop = f"  for (int value = 0; value < 20; value++) {{\n{calls}  }}\n"
    texts["main.c"] = f"int main(void) {{\n{loop}}}\n"
    top.mkdir(parents=True, exist_ok=True)
    for name, text in (texts | {"common.h": C_HEADER}).items():
        (top / name).write_text(text)
    return [top / name for name in texts]


def write_python(top, packages, modules):
    """`modules` is for each package. main.py imports nine in ten, and calls most functions."""
    chance, imports = random.Random(1), []
    for package in range(packages):
        place = top / f"package{package}"
        place.mkdir(parents=True)
        (place / "__init__.py").write_text(f'"""Package {package}."""\n')
        for module in range(1, modules):
            text = f'"""Module {module} of package {package}."""\n'
            for number in range(6):
                body = "\n    ".join(_statements(PYTHON_STATEMENTS, chance))
                text += f'\n\ndef work{number}(value):\n    """Step {number}."""\n    total = 0\n'
                text += f"    {body}\n    return total\n"
            calls = "".join(f"work{number}({module})\n" for number in range(4))
            (place / f"module{module}.py").write_text(f"{text}\n\n{calls}")
            imports += [f"import package{package}.module{module}\n"] * (module % 10 > 0)
    (top / "main.py").write_text("".join(imports))
