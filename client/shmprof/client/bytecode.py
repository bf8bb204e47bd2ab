"""What this client needs to know of bytecode."""

import opcode
from types import CodeType

# These follow the order of enum shmprof_op in C. Kind 0 stands for every other opcode.
_KINDS = [
    ["CACHE"],
    ["EXTENDED_ARG"],
    ["RESUME"],
    ["YIELD_VALUE"],
    ["PUSH_EXC_INFO"],
    ["JUMP_FORWARD", "SEND"],
    ["JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"],
    ["FOR_ITER", "GET_ANEXT", "RAISE_VARARGS", "RERAISE"]
    + [name for name in opcode.opmap if name.startswith("POP_JUMP")],
    ["RETURN_VALUE", "RETURN_CONST"],
]
# The name prefixes of instructions that never fall through to the next one.
_NEVER_FOLLOWED = (
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "RAISE_VARARGS",
    "RERAISE",
    "RETURN_VALUE",
    "RETURN_CONST",
)


def opcode_kinds() -> bytes:
    kinds = {name: kind for kind, names in enumerate(_KINDS, 1) for name in names}
    return bytes(kinds.get(name, 0) for name in opcode.opname[:256])


def fingerprint(code: CodeType) -> int:
    """Equal source text gives equal hashes. Decorators change names and flags, so omit those."""
    constants = tuple(one for one in code.co_consts if type(one) is not CodeType and one == one)
    return hash((code.co_firstlineno, code.co_code, code.co_linetable, code.co_names, constants))


def lines_leading_to(code: CodeType, offset: int) -> set[int]:
    """The lines that a frame may have run on its way to `offset`, through loops and handlers."""
    import dis  # imported here because only a late attach needs it

    bytecode = dis.Bytecode(code)
    instructions = {one.offset: one for one in bytecode}
    origins: dict[int, list[int]] = {at: [] for at in instructions}
    previous = None
    for at, one in instructions.items():
        if previous and not previous.opname.startswith(_NEVER_FOLLOWED):
            origins[at].append(previous.offset)
        if one.opcode in opcode.hasjrel:
            origins[one.argval].append(at)
        previous = one
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        origins[entry.target] += (at for at in range(entry.start, entry.end) if at in instructions)

    # The offset may be that of an instruction's cache.
    pending = [max((at for at in instructions if at <= offset), default=0)]
    reached = set()
    while pending:
        if (at := pending.pop()) not in reached:
            reached.add(at)
            pending += origins[at]
    positions = (instructions[at].positions for at in reached)
    return {one.lineno for one in positions if one and one.lineno}
