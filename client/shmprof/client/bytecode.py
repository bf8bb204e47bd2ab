"""What this client needs to know of bytecode."""

import opcode
from types import CodeType

# In the order of enum shmprof_op, whose first kind is all the rest.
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


def opcode_kinds() -> bytes:
    kinds = {name: kind for kind, names in enumerate(_KINDS, 1) for name in names}
    return bytes(kinds.get(name, 0) for name in opcode.opname[:256])


def fingerprint(code: CodeType) -> int:
    """Equal for code from equal text. Decorators change names and flags, so those are left out."""
    constants = tuple(one for one in code.co_consts if type(one) is not CodeType and one == one)
    return hash((code.co_firstlineno, code.co_code, code.co_linetable, code.co_names, constants))


def furthest_line(code: CodeType, offset: int, line: int) -> int:
    """The last line that a frame may have run on its way to `offset`: the end of its loops."""
    import dis  # only a late attach comes here

    furthest = reached = line
    previous = ""
    lines = {}
    for one in dis.get_instructions(code):
        here = lines[one.offset] = (one.positions and one.positions.lineno) or 0
        if one.offset >= offset:
            reached = max(reached, here)
            # Exception handlers lie at the end and jump back too, to a later line or to an await.
            is_loop = "BACKWARD" in one.opname and "NO_INTERRUPT" not in one.opname
            if is_loop and one.argval <= offset and previous != "CLEANUP_THROW":
                furthest = reached if lines[one.argval] <= (here or reached) else furthest
        previous = one.opname
    return furthest
