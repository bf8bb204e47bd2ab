//go:build linux && (amd64 || arm64)

package client

import (
	"sync/atomic"
	"syscall"
	"unsafe"
)

// These and the two structs follow protocol/include/shmprof_protocol.h.
const (
	regionMagic   = 0x52464f52504d4853
	regionVersion = 1
	nameSize      = 256
	labelsSize    = 2048
	pathSize      = 4096
	entryReady    = 0x01
	entryCopied   = 0x20
)

type header struct {
	magic                   uint64
	version, pid            uint32
	size, used, newestEntry uint64
	_                       [27]uint64
	name                    [nameSize]byte
	labels                  [labelsSize]byte
}

type entry struct {
	_                            uint64
	flags, pathSize              uint32
	key                          [keySize]byte
	path, manifest, manifestSize uint64
	words, live                  uint64
	_                            [11]uint64
}

const (
	entrySize = int(unsafe.Sizeof(entry{}))
	readWrite = syscall.PROT_READ | syscall.PROT_WRITE
	keepSize  = 1 // FALLOC_FL_KEEP_SIZE
)

// liveAt is where the counters start. The header has the first page, and the entry starts the
// second. Only a supplied region holds the manifest, since no daemon has been given it.
func (own *module) liveAt(isSupplied bool) int {
	size, page := entrySize+pathSize, syscall.Getpagesize()
	if isSupplied {
		size += own.manifestSize()
	}
	return page + roundUp(size, page)
}

func (own *module) regionSize(isSupplied bool) int {
	return own.liveAt(isSupplied) + own.words*wordSize
}

func (own *module) mapRegion(fd int, isSupplied bool) ([]byte, *failure) {
	var status syscall.Stat_t
	size := own.regionSize(isSupplied)
	if err := syscall.Fstat(fd, &status); err != nil {
		return nil, fail(err, "the region's descriptor is not open")
	}
	if status.Size < int64(size) {
		return nil, fail(syscall.ENOSPC, "the region has %d bytes and needs %d: size it with "+
			"`shmprof size`", status.Size, size)
	}
	if isSupplied { // writing to a hole on a full disk would kill the program
		err := syscall.Fallocate(fd, keepSize, 0, int64(size))
		if err == syscall.ENOSPC || err == syscall.EDQUOT {
			return nil, fail(err, "the region's file system is full: free some space")
		}
	}
	region, err := syscall.Mmap(fd, 0, size, readWrite, syscall.MAP_SHARED)
	if err != nil {
		return nil, fail(err, "cannot map the region: it must be open for reading and writing, "+
			"and needs %d bytes of address space", size)
	}
	return region, nil
}

// describe writes the header and the entry of a region that this process has claimed.
func (own *module) describe(region []byte, isSupplied bool) *entry {
	if isSupplied { // only its first word was promised to be zero
		clear(region[wordSize:])
	}
	at := syscall.Getpagesize()
	top, described := (*header)(unsafe.Pointer(&region[0])), (*entry)(unsafe.Pointer(&region[at]))
	copy(described.key[:], own.key)
	described.path = uint64(at + entrySize)
	described.pathSize = uint32(copy(region[described.path:], process.executable))
	if isSupplied {
		described.manifest = described.path + pathSize
		described.manifestSize = uint64(own.manifestSize())
		own.writeManifest(region[described.manifest:])
	}
	described.words, described.live = uint64(own.words), uint64(own.liveAt(isSupplied))

	top.pid, top.newestEntry = uint32(syscall.Getpid()), uint64(at)
	top.size, top.used = uint64(len(region)), uint64(len(region))
	copy(top.name[:], process.name)
	copy(top.labels[:], process.labels)
	// This publishes both. RegionReader.header ignores them while the version is 0.
	atomic.StoreUint32(&top.version, regionVersion)
	return described
}

// enter moves the counters into a region. If it fails halfway, the entry never becomes ready, which
// readers name as a loss, and the counters stay whole wherever they are.
func (own *module) enter(fd int, isSupplied bool, name string) *failure {
	region, problem := own.mapRegion(fd, isSupplied)
	if problem != nil {
		return problem
	}
	defer syscall.Munmap(region)
	if !atomic.CompareAndSwapUint64((*uint64)(unsafe.Pointer(&region[0])), 0, regionMagic) {
		return fail(syscall.EBUSY,
			"the region is in use or holds other data: give each process a new, zeroed one")
	}
	described := own.describe(region, isSupplied)
	isExact, err := swap(own.spans, fd, int(described.live))
	if err != nil {
		return fail(err, "cannot map the region over the counters: raise vm.max_map_count, or "+
			"the limit on memory")
	}
	flags := uint32(entryReady)
	if !isExact {
		flags |= entryCopied
	}
	atomic.StoreUint32(&described.flags, flags) // pairs with read_region, which skips it until now
	logEvent("attached", 0, "attached to "+name)
	return nil
}
