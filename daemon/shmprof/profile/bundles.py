"""The members of a bundle, as entries of their own. shmprof_protocol.h has the layout."""

from collections.abc import Callable

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import (
    BUNDLE_MAGIC,
    CORRECTIONS_PER_WORD,
    MEMBER,
    PATH_SIZE,
    SLOT,
    WORD_SIZE,
    Entry,
    Member,
)

_DAMAGED = "a bundle's list of members has been overwritten"
_MOST_MEMBERS = 10_000  # that a process may have
_BYTES_AT_A_TIME = 128 * MEMBER.size


def unbundle(entry: Entry, read: Callable[[int, int], bytes]) -> list[Entry]:
    """Any other entry stands for itself. `read` takes an offset in the region and a size."""
    if not entry.key.startswith(BUNDLE_MAGIC):
        return [entry]
    if entry.manifest_size < WORD_SIZE:
        raise MalformedError(_DAMAGED)
    end = entry.manifest + entry.manifest_size
    size = int.from_bytes(read(end - WORD_SIZE, WORD_SIZE), "little") * MEMBER.size
    if size + WORD_SIZE > entry.manifest_size:
        raise MalformedError(_DAMAGED)
    start = end - WORD_SIZE - size
    ready = _count_ready(read, start, size)
    entries, word, site, text = [], 0, 0, 0
    for member in map(Member._make, MEMBER.iter_unpack(read(start, ready * MEMBER.size))):
        is_in_order = (member.word, member.site) == (word, site) and member.is_ready
        word, site = word + member.words, site + member.sites
        entries.append(_as_entry(member, entry))
        text += entries[-1].manifest_size + entries[-1].path_size
        fits = word <= entry.words and site <= entry.sites and text <= entry.manifest_size
        if not (is_in_order and fits and member.words and member.path_size <= PATH_SIZE):
            raise MalformedError(_DAMAGED)
    return entries


def _count_ready(read: Callable[[int, int], bytes], start: int, size: int) -> int:
    """
    The members are read again afterwards, because one read could see a member's mark and not yet
    what was written before it.
    """
    count = 0
    for at in range(0, size, _BYTES_AT_A_TIME):
        marks = read(start + at, min(size - at, _BYTES_AT_A_TIME))[MEMBER.size - 1 :: MEMBER.size]
        count += len(marks.rstrip(b"\0"))
        if count > _MOST_MEMBERS:
            raise MalformedError(_DAMAGED)
        if not marks[-1]:
            break
    return count


def _as_entry(member: Member, bundle: Entry) -> Entry:
    has_text = member.text <= bundle.manifest_size
    path = bundle.manifest + bundle.manifest_size - member.text if has_text else 0
    words, slots = member.word * WORD_SIZE, member.site * SLOT.size
    # A later child of the seat may have added the member since the bundle's entry was read.
    more_runs = (bundle.more_runs - member.earlier_runs) % 2**64
    return bundle._replace(
        key=member.key,
        path=path,
        path_size=member.path_size * has_text,
        manifest=path and path + member.path_size,
        manifest_size=member.manifest_size * has_text,
        words=member.words,
        live=bundle.live and bundle.live + words,
        corrections=bundle.corrections and bundle.corrections + words * CORRECTIONS_PER_WORD,
        origin=bundle.origin and bundle.origin + words,
        values=bundle.values and bundle.values + slots,
        earlier_values=bundle.earlier_values and bundle.earlier_values + slots,
        sites=member.sites,
        lanes=0,
        more_runs=more_runs if more_runs < 2**63 else 0,
        bundle_sites=bundle.sites,
    )
