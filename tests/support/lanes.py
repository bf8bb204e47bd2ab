"""Looking at binaries and regions that have lanes, with the stock tools."""

import os
import re

from tests.support.commands import run


def increments_in(binary):
    """How many go through GS, and how many atomic ones are left, as objdump decodes them."""
    code = run("objdump", "-d", "--no-show-raw-insn", binary).stdout
    on_counter = r"\tlock (?:inc|add)q? .*# \w+ <(?:__start___llvm_prf_cnts|__profc|__gcov0\.)"
    return len(re.findall(r"%gs:-?0x\w+\(%rip\)", code)), len(re.findall(on_counter, code))


def has_only_lanes(binary):
    in_lanes, atomic = increments_in(binary)
    return in_lanes > 0 and atomic == 0


def allocated_in_regions(daemon):
    return sum(os.stat(path).st_blocks * 512 for path in daemon.held_regions())
