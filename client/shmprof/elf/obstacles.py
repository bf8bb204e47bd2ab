"""What keeps a binary from having lanes."""

import re
from collections.abc import Iterator
from itertools import chain

from shmprof.elf.binary import Binary
from shmprof.elf.image import Image
from shmprof.elf.imports import uses
from shmprof.elf.instructions import Mask, using_gs
from shmprof.elf.symbols import DYNAMIC, find_symbols

_OWN_GS_CODE = "shmprof_gs"  # see client/c/core/lanes.c
_STARTER = "shmprof_starter"  # see client/c/starter/starter.h

_WRGSBASE = re.compile(rb"\xf3[\x40-\x4f]?\x0f\xae[\xd8-\xdf]")
# ARCH_SET_GS on its way to the first or second argument, and the number of arch_prctl.
_SET_GS = re.compile(rb"\x01\x10\x00\x00(?<=[\xbe\xbf\xc6\xc7]....)", re.DOTALL)
_ARCH_PRCTL, _NEARBY = (158).to_bytes(4, "little"), 48

_PTHREAD_CREATE = re.compile(rb"(?=(pthread_create)\0)")


def uses_gs(binary: Binary, image: Image, is_start: Mask) -> bool:
    own = binary.address_of(_OWN_GS_CODE) - image.start
    ours = range(own, own + binary.size_of(_OWN_GS_CODE))
    setting = _setting_gs(image.code, bool(uses(binary, "arch_prctl")))
    return any(place not in ours for place in chain(setting, using_gs(image.code, is_start)))


def _setting_gs(code: bytes, calls_arch_prctl: bool) -> Iterator[int]:
    """A search is enough here, since a false match only keeps the atomics."""
    yield from (found.start() for found in _WRGSBASE.finditer(code))
    for at in (found.start() for found in _SET_GS.finditer(code)):
        if calls_arch_prctl or _ARCH_PRCTL in code[max(0, at - _NEARBY) : at + _NEARBY]:
            yield at


def has_starter(binary: Binary) -> bool:
    return _STARTER in binary.sections


def find_bypass(binary: Binary) -> str | None:
    """Why some of an executable's threads would not start in our starter."""
    ours, *in_effect = binary.pointers_in(_STARTER)
    if ".interp" in binary.sections:
        symbols = find_symbols(binary, _PTHREAD_CREATE, DYNAMIC)
        in_effect = [address for _, address in symbols if address]
    if not in_effect:
        return "it does not export pthread_create, so threads of libraries would get no lane"
    return None if in_effect == [ours] else "it has a pthread_create of its own"
