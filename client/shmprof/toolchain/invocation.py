"""Reading a C compiler's command line."""

import itertools
import os

from shmprof.toolchain.execute import answer_of, output_of

_LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}
_NO_LINK = {"-c", "-S", "-E", "-M", "-MM", "-r", "-###", "-fsyntax-only", "-emit-ast"}
_PARTIAL_LINK = {"-r", "-i", "-Ur", "--relocatable"}
_LINKER_QUERIES = {"--version", "--help"}
_NO_LINK |= {"--version", "--help", "--precompile", "--analyze", "--emit-static-lib"}
_TAKES_VALUE = {"-o", "-x", "-I", "-L", "-D", "-U", "-B", "-T", "-u", "-z", "-e", "-l", "-target"}
_TAKES_VALUE |= {"-MF", "-MT", "-MQ", "-MJ", "-include", "-include-pch", "-imacros", "-isystem"}
_TAKES_VALUE |= {"-iquote", "-idirafter", "-isysroot", "--sysroot", "--output", "--param"}
_TAKES_VALUE |= {"-Xlinker", "-Xclang", "-Xassembler", "-Xpreprocessor", "-mllvm", "-rpath"}
_TAKES_VALUE |= {"--for-linker", "-specs", "--specs", "--config"}
_HEADERS = (".h", ".hh", ".hpp", ".hxx")
_PROFILE_FLAGS = ("profile-instr-generate", "profile-generate", "cs-profile-generate")
_GCOV_FLAGS = ("profile-arcs", "condition-coverage", "path-coverage")
_PREFIX_MAPS = ("-ffile-prefix-map=", "-fprofile-prefix-map=", "-fcoverage-prefix-map=")
_OPTION_FILES = ("-specs", "--specs", "--config")
# What a compiler passes to the programs that it starts.
_PLANNED_FLAGS = (b"-fprofile-arcs", b"-fprofile-generate", b"-fprofile-instrument=")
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
        self._joined: list[str] = []
        self.inputs: list[str] = []
        self.for_linker: list[str] = []
        words = iter(_expand(self.arguments))
        for word in words:
            if word in _TAKES_VALUE:
                self.values[word] = next(words, "")
                self._joined.append(word + self.values[word])
                self.for_linker += [self.values[word]] * (word in ("-Xlinker", "--for-linker"))
            elif word.startswith("-") and word != "-":
                self.options.append(word)
                self.for_linker += word.split(",")[1:] if word.startswith("-Wl,") else []
                self.for_linker += [word.partition("=")[2]] * word.startswith("--for-linker=")
            else:
                self.inputs.append(word)
        self.for_linker = _expand(self.for_linker)

    def value(self, prefix: str) -> str | None:
        """The rest of the last option that starts with `prefix`."""
        found = (option for option in reversed(self.options) if option.startswith(prefix))
        return next((option.removeprefix(prefix) for option in found), None)

    def _linker_values(self, short: str, long: str) -> list[str]:
        """Those of an option that the compiler has too, however it is given. The last one wins."""
        own = [one for one in (*self.options, *self._joined) if one.startswith(short)]
        found = [one.removeprefix(short) for one in own]
        for word, following in itertools.pairwise([*self.for_linker, ""]):
            if word in (short, long):
                found.append(following)
            elif word.startswith((short, f"{long}=")):
                found.append(word.removeprefix(short).removeprefix(f"{long}="))
        return found

    @property
    def links(self) -> bool:
        queries = ("-print-", "--print-", "-dump")
        if any(option in _NO_LINK or option.startswith(queries) for option in self.options):
            return False
        if not (_PARTIAL_LINK | _LINKER_QUERIES).isdisjoint(self.for_linker):
            return False
        if (self.values.get("-x") or self.value("-x") or "").endswith("-header"):
            return False
        if self.inputs:
            return not all(name.endswith(_HEADERS) for name in self.inputs)
        # A linker script can name the inputs.
        if self._linker_values("-l", "--library") or self._linker_values("-T", "--script"):
            return True
        return any(one.endswith((".a", ".o")) or os.path.isfile(one) for one in self.for_linker)

    @property
    def output(self) -> str:
        spelt_out = self.values.get("--output") or self.value("--output=")
        return [spelt_out or "a.out", *self._linker_values("-o", "--output")][-1]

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
    def archives(self) -> list[str]:
        """Those that are named by their path, or by -l and -L."""
        directories = self._linker_values("-L", "--library-path")
        given = self._linker_values("-l", "--library")
        names = [one[1:] if one.startswith(":") else f"lib{one}.a" for one in given]
        found = [os.path.join(directory, name) for directory in directories for name in names]
        paths = (*self.inputs, *self.for_linker, *found)
        return [one for one in paths if one.endswith(".a") and os.path.isfile(one)]

    @property
    def objects(self) -> list[str]:
        """The inputs that have been compiled before."""
        named = (*self.inputs, *self.for_linker)
        return [one for one in named if one.endswith((".o", ".lo", ".obj"))] + self.archives

    @property
    def with_early_scripts(self) -> list[str]:
        """A compiler puts -T last, and so the inputs that a script names after all others."""
        words, arguments = iter(self.arguments), []
        for word in words:
            value = [next(words, "")] if word in _TAKES_VALUE else []
            is_script = word.startswith("-T") and os.path.isfile(path := word[2:] + "".join(value))
            arguments += ["-Xlinker", f"--script={path}"] if is_script else [word, *value]
        return arguments

    @property
    def prefix_maps(self) -> list[str]:
        return [one.partition("=")[2] for one in self.options if one.startswith(_PREFIX_MAPS)]

    @property
    def sanitizers(self) -> list[str]:
        return [one.partition("=")[2] for one in self.options if one.startswith("-fsanitize=")]

    @property
    def names_libgcov(self) -> bool:
        words = (*self.options, *self._joined, *self.inputs, *self.for_linker)
        return any(word == "-lgcov" or word.endswith("libgcov.a") for word in words)

    @property
    def _program(self) -> str:
        program = self.compiler[-1]
        directories = [""] if "/" in program else os.get_exec_path()
        paths = (os.path.join(directory, program) for directory in directories)
        return next((path for path in paths if os.path.isfile(path)), program)

    @property
    def has_hidden_counters(self) -> bool:
        """Whether a file of options, or a script that stands for the compiler, asks for them."""
        words = (*self.options, *self.values)
        if not (any(one.startswith(_OPTION_FILES) for one in words) or _is_script(self._program)):
            return False
        plan = answer_of([self.compiler[-1], "-###", *self.arguments]).stderr
        return any(flag in plan for flag in _PLANNED_FLAGS)

    @property
    def is_gcc(self) -> bool:
        """Mostly a name tells, which saves starting the compiler twice."""
        program = self.compiler[-1]
        for name in (os.path.realpath(self._program), program):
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


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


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
