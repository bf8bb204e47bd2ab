"""Finds the regions of an earlier daemon again, without help from their processes."""

import logging
import os
import re
from collections.abc import Iterable, Iterator

from shmprof.daemon.state.backings import Name
from shmprof.daemon.state.directory import State
from shmprof.daemon.state.region import Region
from shmprof.daemon.systemd import ServiceManager
from shmprof.profile.region_reader import RegionReader, Writer
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import REGION_NAME
from shmprof.protocol.source import Source
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import is_sealed_memfd

log = logging.getLogger(__name__)

_MEMFD_PATH = f"/memfd:{REGION_NAME} (deleted)"
_MAPPING = re.compile(
    rf"^0*([0-9a-f]+)-0*([0-9a-f]+) \S+ \S+ \S+ (\d+) +{re.escape(_MEMFD_PATH)}$".encode(), re.M
)


def boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return "unknown"


def recover(state: State, manager: ServiceManager, boot: str) -> tuple[list[Region], list[Region]]:
    """
    Return two lists: the regions still to be folded, with their files if those were found, and the
    regions whose fold was committed but that were not released.
    """
    with state.reserve.lent():
        regions = {region.id: region for region in state.records.regions()}
    for name in state.backings.names():
        file = state.backings.open(name)
        if file and name.region in regions:
            regions[name.region].file = file
        elif file and (orphan := _adopt(state, name, file)):
            regions[orphan.id] = orphan

    for region in regions.values():
        region.seen_at, region.was_running = state.totals.seen_at(region.id), False

    folded = state.totals.folded()
    wanted = {
        region.inode: region
        for region in regions.values()
        if region.backing == "memfd" and region.boot == boot and region.id not in folded
    }
    for descriptor_name, file in manager.kept_descriptors:
        if not _claim(wanted, file):
            manager.drop_descriptor(descriptor_name)
    _search_processes(wanted)
    for region in wanted.values():
        region.out_of_reach = _possible_writers(region.writer, regions.values())
    if wanted:
        log.warning("could not find %d regions again; their last checkpoints stand", len(wanted))

    with state.totals.freeing(), state.totals.transaction():
        state.totals.clear_folded(folded - regions.keys())
    unfolded = [region for region in regions.values() if region.id not in folded]
    return unfolded, [region for region in regions.values() if region.id in folded]


def _possible_writers(writer: Writer, regions: Iterable[Region]) -> tuple[int, ...]:
    """A pool has no pid, and is in use for as long as the process that made it runs."""
    if writer.pid:
        return (writer.pid,)
    kin = (one.writer for one in regions if one.writer.source == writer.source)
    return tuple(one.pid for one in kin if one.attached_at <= writer.attached_at)


def _adopt(state: State, name: Name, file: Descriptor) -> Region | None:
    """A file with no record was never granted, or lost its record in a power cut."""
    status = os.fstat(file.fileno())
    try:
        header = RegionReader(file.fileno(), status.st_size).header()
        source = header and Source.from_client(name.owner, header.name, header.labels)
    except MalformedError:
        source = None
    if source is None:
        file.close()
        state.backings.remove(name)
        return None
    writer = Writer(source, 0, status.st_mtime)
    size, charge = status.st_size, min(status.st_size, status.st_blocks * 512)
    region = Region(name.region, writer, name.backing, size, charge, status.st_ino, "", file)
    state.records.add_region(region)
    return region


def _claim(wanted: dict[int, Region], file: Descriptor) -> bool:
    """Give the file to the region that it belongs to, or close it."""
    if is_sealed_memfd(file):
        status = os.fstat(file.fileno())
        if status.st_ino in wanted and wanted[status.st_ino].size == status.st_size:
            wanted.pop(status.st_ino).file = file
            return True
    file.close()
    return False


def _search_processes(wanted: dict[int, Region]) -> None:
    """Search /proc, starting with the processes that attached. A descendant may outlive them."""
    if not wanted:
        return
    known = [str(region.writer.pid) for region in wanted.values()]
    for pid in dict.fromkeys(known + [name for name in os.listdir("/proc") if name.isdigit()]):
        for path in _paths_to_regions(pid, wanted):
            try:
                # The process controls this path, so check it with O_PATH before opening it.
                with Descriptor(os.open(path, os.O_PATH)) as found:
                    if os.readlink(f"/proc/self/fd/{found.fileno()}") == _MEMFD_PATH:
                        _claim(wanted, found.reopen(os.O_RDONLY))
            except OSError:
                continue
        if not wanted:
            return


def _paths_to_regions(pid: str, wanted: dict[int, Region]) -> Iterator[str]:
    """Try both ways: map_files needs capabilities, and fd needs the descriptor to be open."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as file:
            mappings = [(int(found[3]), found) for found in _MAPPING.finditer(file.read())]
        for inode, found in mappings:
            if inode in wanted:
                yield f"/proc/{pid}/map_files/{found[1].decode()}-{found[2].decode()}"
        if any(inode in wanted for inode, _ in mappings):
            yield from (f"/proc/{pid}/fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return
