"""Reading a C compiler's command line."""

import os

from shmprof.toolchain.execute import output_of

_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}
_NO_LINK = {"-c", "-S", "-E", "-M", "-MM", "-r", "-###", "-fsyntax-only", "-emit-ast"}
_PARTIAL_LINK = {"-r", "-i", "-Ur", "--relocatable"}
_NO_LINK |= {"--version", "--help", "--precompile", "--analyze", "--emit-static-lib"}
_TAKES_VALUE = {"-o", "-x", "-I", "-L", "-D", "-U", "-B", "-T", "-u", "-z", "-e", "-l", "-target"}
_TAKES_VALUE |= {"-MF", "-MT", "-MQ", "-MJ", "-include", "-include-pch", "-imacros", "-isystem"}
_TAKES_VALUE |= {"-iquote", "-idirafter", "-isysroot", "--sysroot", "--output", "--param"}
_TAKES_VALUE |= {"-Xlinker", "-Xclang", "-Xassembler", "-Xpreprocessor", "-mllvm", "-rpath"}
_HEADERS = (".h", ".hh", ".hpp", ".hxx")
_PROFILE_FLAGS = ("profile-instr-generate", "profile-generate", "cs-profile-generate")
_GCOV_FLAGS = ("profile-arcs", "condition-coverage", "path-coverage")
_CLANG_NAMES, _GCC_NAMES = {"clang", "clang++"}, {"gcc", "g++", "gfortran"}
_TARGET_FLAGS = ("--target=", "--sysroot=", "--gcc-toolchain=", "--ld-path=", "-fuse-ld=", "-B")


class Invocation:
    """`compiler` is the program and any launchers before it. `arguments` are as they were given."""

    def __init__(self, command: list[str]) -> None:
        length = 1
        while length < len(command) and os.path.basename(command[length - 1]) in _LAUNCHERS:
            length += 1
        self.compiler = command[:length]
        self.arguments = command[length:]
        self.options: list[str] = []
        self.values: dict[str, str] = {}
        self.inputs: list[str] = []
        self.for_linker: list[str] = []
        words = iter(_expand(self.arguments))
        for word in words:
            if word in _TAKES_VALUE:
                self.values[word] = next(words, "")
                self.for_linker += [self.values[word]] if word == "-Xlinker" else []
            elif word.startswith("-") and word != "-":
                self.options.append(word)
                self.for_linker += word.split(",")[1:] if word.startswith("-Wl,") else []
            else:
                self.inputs.append(word)

    def value(self, prefix: str) -> str | None:
        """The rest of the last option that starts with `prefix`."""
        found = (option for option in reversed(self.options) if option.startswith(prefix))
        return next((option.removeprefix(prefix) for option in found), None)

    @property
    def links(self) -> bool:
        queries = ("-print-", "--print-", "-dump")
        if any(option in _NO_LINK or option.startswith(queries) for option in self.options):
            return False
        if not _PARTIAL_LINK.isdisjoint(self.for_linker):
            return False
        if (self.values.get("-x") or self.value("-x") or "").endswith("-header"):
            return False
        if self.inputs:
            return not all(name.endswith(_HEADERS) for name in self.inputs)
        has_library = "-l" in self.values or self.value("-l") is not None
        return has_library or any(word.endswith((".a", ".o")) for word in self.for_linker)

    @property
    def output(self) -> str:
        attached = self.value("--output=") or self.value("-o")
        return self.values.get("-o") or self.values.get("--output") or attached or "a.out"

    def enables(self, feature: str) -> bool:
        """Whether -fFEATURE is given, and no later -fno-FEATURE takes it back."""
        names = (option.partition("=")[0] for option in reversed(self.options))
        last = next((name for name in names if name in (f"-f{feature}", f"-fno-{feature}")), None)
        return last == f"-f{feature}"

    @property
    def is_profiled(self) -> bool:
        return any(map(self.enables, _PROFILE_FLAGS))

    @property
    def is_gcov(self) -> bool:
        by_name = not {"--coverage", "-coverage"}.isdisjoint(self.options)
        return by_name or any(map(self.enables, _GCOV_FLAGS))

    @property
    def names_libgcov(self) -> bool:
        return "-lgcov" in self.options or any(x.endswith("libgcov.a") for x in self.inputs)

    @property
    def is_gcc(self) -> bool:
        """Mostly a name tells, which saves starting the compiler twice."""
        program = self.compiler[-1]
        directories = [""] if "/" in program else os.get_exec_path()
        paths = (os.path.join(directory, program) for directory in directories)
        path = next((path for path in paths if os.path.isfile(path)), program)
        for name in (os.path.realpath(path), program):
            words = set(os.path.basename(name).split("-"))
            if words & _CLANG_NAMES or words & _GCC_NAMES:
                return not words & _CLANG_NAMES
        return b"Free Software Foundation" in output_of([program, "--version"])[1]

    @property
    def target(self) -> str | None:
        if "-m32" in self.options or "-mx32" in self.options:
            return "i386"
        name = os.path.basename(self.compiler[-1])
        from_name = name if "-linux-" in name else None
        return self.values.get("-target") or self.value("--target=") or from_name

    @property
    def target_compiler(self) -> list[str]:
        """The compiler with the options that choose its target, and no others."""
        command = self.compiler[-1:]
        command += [option for option in self.options if option.startswith(_TARGET_FLAGS)]
        for option in ("-target", "--sysroot", "-B"):
            if option in self.values:
                command += [option, self.values[option]]
        return command


def _expand(arguments: list[str], depth: int = 0) -> list[str]:
    """Replace each @FILE by its words. One that cannot be read is the compiler's to report."""
    expanded = []
    for argument in arguments:
        if argument.startswith("@") and depth < 8 and os.path.isfile(argument[1:]):
            expanded += _expand(_read_response_file(argument[1:]), depth + 1)
        else:
            expanded.append(argument)
    return expanded


def _read_response_file(path: str) -> list[str]:
    import shlex

    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return shlex.split(file.read())
    except (OSError, ValueError):
        return []
