"""What a Go program's file shows to `run`, `doctor` and `size`."""

from shmprof.elf.go_record import go_version_of, has_go_counters, is_go, read_go_record
from shmprof.protocol.region import PATH_SIZE, WORD_SIZE
from shmprof.protocol.toolchains import Version
from shmprof.toolchain.clients import Program


class Built(Program):
    wrapper = "shmprof go build"

    def is_from_toolchain(self) -> bool:
        return is_go(self.binary)

    def has_counters(self) -> bool:
        return has_go_counters(self.binary)

    def has_client(self) -> bool:
        return bool(read_go_record(self.binary))

    def version(self) -> Version | None:
        return go_version_of(self.binary)

    def size_in_region(self, page: int) -> int:
        """Each package's counters can start and end within a page. Two more hold the entry."""
        if not (record := read_go_record(self.binary)):
            return 0
        words = record.counters + record.packages
        size = PATH_SIZE + len(record.map) + words * WORD_SIZE + 2 * (record.packages + 1) * page
        return size + -size % page
