"""
What llvm-cov and gcov say of each source file, and the same facts from our own counts.

Facts are {(path, kind, key): value}. A line and a function have their count. The branches of a line
are a sorted list with the counts of each one's arms, where an arm that cannot be taken is FOLDED.
Its decisions are a sorted list with the conditions of each that MC/DC has shown to decide.
"""

import functools
import json
import os
import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from shmprof.formats.export import to_lines
from shmprof.formats.lines import PathRules
from shmprof.mapping.coverage import Coverage
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.totals import Summary
from tests.support.commands import run
from tests.support.compilers import MAIN_VERSION
from tests.support.stock import read_lcov

NEWEST = f"{{}}-{MAIN_VERSION}"
FOLDED = -1
# The stock tool's count has wrapped below zero, so ours need only be a likely one.
UNSURE = "unsure"
EVERYTHING = PathRules(include=["/*"], markers=False)

_EXPANSION, _WRAPPED = 1, 2**62


@functools.cache
def _real(path):
    assert os.path.isabs(path), path
    return os.path.realpath(path)


class Ours(NamedTuple):
    facts: dict
    coverage: Coverage
    remarks: Remarks


def total_of(coverage, kind):
    shares = [getattr(Summary.of(file), kind) for file in coverage.values()]
    return sum(one.hit for one in shares), sum(one.found for one in shares)


def our_facts(snapshot, *binaries):
    coverage, remarks = to_lines(snapshot, list(map(str, binaries)), EVERYTHING)
    assert remarks.gaps == []
    facts = {}
    for path, file in coverage.items():
        functions = Counter()
        for one in file.function_rows:
            functions[one.line, one.symbol] += one.calls
        facts |= _facts_of(path, file.lines, functions, file.branches)
        decisions = defaultdict(lambda: defaultdict(list))
        for line, decision, condition, is_shown in file.condition_rows.tolist():
            decisions[line][decision] += [condition] * is_shown
        for line, own in decisions.items():
            if shown := sorted(filter(None, own.values())):
                facts[_real(path), "decisions", line] = shown
    return Ours(facts, coverage, remarks)


def lcov_facts(text):
    facts = {}
    for record in text.split("end_of_record\n")[:-1]:
        ((path, file),) = read_lcov(record).items()
        starts = re.findall(r"(?m)^FN:(\d+),(.*)", record)
        functions = {(int(line), name): file["FNDA"][name] for line, name in starts}
        facts |= _facts_of(path, file["DA"], functions, file["BRDA"])
    return facts


def _facts_of(path, lines, functions, branches):
    path, blocks = _real(path), defaultdict(lambda: defaultdict(dict))
    for (line, block, number), count in branches.items():
        blocks[line][block][number - 2 * block] = count
    facts = {(path, "line", line): count for line, count in lines.items()}
    facts |= {(path, "function", key): count for key, count in functions.items()}
    for line, own in blocks.items():
        facts[path, "branches", line] = sorted(
            [arms.get(arm, FOLDED) for arm in range(max(2, len(arms)))] for arms in own.values()
        )
    return facts


def assert_same(ours, theirs, kinds=("line", "function", "branches")):
    """Each of the kinds must have something that ran."""
    for kind in kinds:
        assert any(key[1] == kind and value for key, value in theirs.items()), kind
    wrong = [
        f"{key}: {ours.get(key)}, but the stock tool has {theirs.get(key)}"
        for key in sorted(ours.keys() | theirs.keys())
        if ours.get(key) != theirs.get(key)
        and not (theirs.get(key) == UNSURE and key in ours and _is_likely(ours[key]))
    ]
    assert not wrong, "\n".join([f"{len(wrong)} of {len(theirs)} differ", *wrong[:12]])


def _is_likely(value):
    return all(map(_is_likely, value)) if isinstance(value, list) else FOLDED <= value < 2**40


def _within_files(facts):
    """A compiler can put code past the end of an included file."""
    paths = {path for path, _, _ in facts if os.path.isfile(path)}
    ends = {path: len(Path(path).read_bytes().splitlines()) for path in paths}
    return {
        (path, kind, key): value
        for (path, kind, key), value in facts.items()
        if (key[0] if kind == "function" else key) <= ends.get(path, 2**32)
    }


def gcov_facts(gcc, gcda_files):
    """gcov lists a line once for each function that starts with others, and those add up."""
    counts, branches = Counter(), defaultdict(Counter)
    for text in run(gcc.tool("gcov"), "-b", "-j", "-t", *gcda_files).stdout.splitlines():
        unit = json.loads(text)
        for file in unit["files"]:
            path = _real(Path(unit["current_working_directory"], file["file"]))
            for one in file["functions"]:
                counts[path, "function", (one["start_line"], one["name"])] += one["execution_count"]
            for line in file["lines"]:
                counts[path, "line", line["line_number"]] += line["count"]
                for number, branch in enumerate(line["branches"]):
                    branches[path, "branches", line["line_number"]][number] += branch["count"]
    facts = {key: count if _is_likely([count]) else UNSURE for key, count in counts.items()}
    facts |= {key: [[max(count, 0) for count in arms.values()]] for key, arms in branches.items()}
    return _within_files(facts)


class LlvmCov:
    """
    Reads a binary with its profiles. `tools` is a pattern for the names of LLVM's tools, such as
    `{}-22`, and `reader` may be another for llvm-cov.
    """

    def __init__(self, tools, profiles, binary, reader=None):
        self._tools, self._reader, self._binary = tools, reader or tools, binary
        run(tools.format("llvm-profdata"), "merge", *profiles, "-o", "stock.profdata")
        self._exported = self._json("stock.profdata")

    def _export(self, profile, *options):
        command = [self._reader.format("llvm-cov"), "export", f"-instr-profile={profile}"]
        return run(*command, *options, self._binary).stdout

    def _json(self, profile):
        return json.loads(self._export(profile, "-skip-expansions"))["data"][0]

    def _with_random_counters(self):
        """The export does not say which arms are folded. With these counters, only they are 0."""
        profdata, chance = self._tools.format("llvm-profdata"), random.Random(0)
        text = re.sub(
            r"(?<=# Counter Values:\n)(\d+\n)+",
            lambda found: "".join(f"{chance.getrandbits(40)}\n" for _ in found[0].split()),
            run(profdata, "merge", "--text", "stock.profdata", "-o", "-").stdout,
        )
        Path("random.proftext").write_text(text)
        run(profdata, "merge", "random.proftext", "-o", "random.profdata")
        return self._json("random.profdata")

    def totals(self, kind):
        """What `llvm-cov report` has: the numbers hit and found."""
        total = self._exported["totals"][kind]
        return total["covered"], total["count"]

    def lines(self):
        text = self._export("stock.profdata", "-format=lcov", "-skip-functions")
        facts = {key: count for key, count in lcov_facts(text).items() if key[1] == "line"}
        for function in self._exported["functions"]:
            for line, _, last, _, count, view, *_ in function["regions"]:
                if count > _WRAPPED:
                    path = _real(function["filenames"][view])
                    keys = {(path, "line", one) for one in range(line, last + 1)}
                    facts |= dict.fromkeys(keys & facts.keys(), UNSURE)
        return _within_files(facts)

    def facts(self):
        facts, arms = self.lines() | self._decisions(), defaultdict(lambda: [FOLDED, FOLDED])
        probes = self._with_random_counters()["functions"]
        for function, probe in zip(self._exported["functions"], probes, strict=True):
            paths = list(map(_real, function["filenames"]))
            first = next(one for one in function["regions"] if one[5] == 0)
            facts[paths[0], "function", (first[0], function["name"])] = function["count"]
            seen = Counter()
            for branch, probed in zip(function["branches"], probe["branches"], strict=True):
                view, anchor = _outermost_use(function, branch[6], branch[:2])
                place = (paths[view], *anchor, *branch[:2])
                seen[place] += 1
                for arm in (arm for arm in range(2) if probed[4 + arm] and view == 0):
                    own, count = arms[*place, seen[place]], branch[4 + arm]
                    own[arm] = max(own[arm], 0) + (count if count < _WRAPPED else 0)
        for (path, line, *_), own in sorted(arms.items(), key=lambda item: item[1]):
            facts.setdefault((path, "branches", line), []).append(own)
        return _within_files(facts)

    def _decisions(self):
        """Only the newest llvm-cov says which macro a decision is in."""
        shown, facts = defaultdict(set), {}
        for function in self._exported["functions"]:
            seen = Counter()
            for record in function.get("mcdc_records") or ():
                view, anchor = _outermost_use(function, record[6], record[:2])
                place = (_real(function["filenames"][view]), *anchor, *record[:2])
                seen[place] += 1
                shown[*place, seen[place]].update(
                    n for n, one in enumerate(record[9], 1) if one and view == 0
                )
        for (path, line, *_), own in sorted(shown.items(), key=lambda item: sorted(item[1])):
            if own:
                facts.setdefault((path, "decisions", line), []).append(sorted(own))
        return facts


def _outermost_use(function, view, start):
    """The view is 0, unless clang has not recorded where some macro is used."""
    uses = {one[6]: one for one in function["regions"] if one[7] == _EXPANSION}
    while view in uses:
        view, start = uses[view][5], uses[view][:2]
    return view, start
