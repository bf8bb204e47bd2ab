"""Anonymous shared memory, for regions and for large answers."""

import fcntl
import functools
import os

from shmprof.transport.descriptor import Descriptor

# Some Python builds lack os.memfd_create and these constants, which are the same on every target.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 0x1, 0x2
_F_ADD_SEALS = 1033
_F_GET_SEALS = 1034
_SEAL_SEALS = 0x1
_SEAL_SEALS_AND_SIZE = _SEAL_SEALS | 0x2 | 0x4


def _memfd_create(name: str, flags: int) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name, flags)
    import ctypes  # imported here so that short commands start sooner

    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), flags)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def create_memfd(name: str, size: int) -> Descriptor:
    """Create a zero-filled memfd that is sealed against resizing."""
    fd = _memfd_create(name, _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    try:
        os.ftruncate(fd, size)
        fcntl.fcntl(fd, _F_ADD_SEALS, _SEAL_SEALS_AND_SIZE)
    except OSError:
        os.close(fd)
        raise
    return Descriptor(fd)


def is_sealed_memfd(descriptor: Descriptor) -> bool:
    """This never calls into another file system, so an untrusted descriptor cannot block it."""
    try:
        seals = fcntl.fcntl(descriptor.fileno(), _F_GET_SEALS)
    except OSError:
        return False
    if seals & _SEAL_SEALS_AND_SIZE != _SEAL_SEALS_AND_SIZE:
        return False
    # Reject hugetlb memfds, whose mappings can fault when no huge page is free.
    return os.fstat(descriptor.fileno()).st_dev == _memfd_device()


@functools.cache
def _memfd_device() -> int:
    with create_memfd("shmprof-probe", 0) as probe:
        return os.fstat(probe.fileno()).st_dev


def write_payload(data: bytes) -> Descriptor:
    """Put the data in a memfd that cannot be sealed, so the sender can always truncate it."""
    payload = Descriptor(_memfd_create("shmprof-payload", _MFD_CLOEXEC | _MFD_ALLOW_SEALING))
    try:
        # Leaving the flag out is not enough: with vm.memfd_noexec set, every memfd allows seals.
        fcntl.fcntl(payload.fileno(), _F_ADD_SEALS, _SEAL_SEALS)
        with open(payload.fileno(), "wb", closefd=False) as file:
            file.write(data)
    except OSError:
        payload.close()
        raise
    return payload


def read_payload(payload: Descriptor) -> bytes:
    with open(payload.fileno(), "rb", closefd=False) as file:
        file.seek(0)
        return file.read()
