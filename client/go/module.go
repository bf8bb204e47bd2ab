//go:build linux && (amd64 || arm64)

package client

import (
	"syscall"
	"unsafe"
)

const (
	manifestVersion = 1
	bodyVersion     = 1
	wordSize        = 8
	keySize         = 16

	// Where the parts of the record start.
	digestAt = 32
	mapAt    = 48
)

// countedPackage is a package that `shmprof go` has instrumented.
type countedPackage struct {
	// counters gives its 64-bit counters, which have `padding` unused bytes on either side, and
	// the array and the package's id by which the stock runtime knows them.
	counters func() (wide []uint64, stock []uint32, id uint32)
	padding  int
	// blocks has the number of counters of each function.
	blocks []uint32
}

// module is the whole program. Its words are the pages that hold each package's counters.
type module struct {
	spans [][]uint64
	words int
	key   string
	head  packer // the manifest up to the map, which ends it
}

func roundUp(size, unit int) int {
	return (size + unit - 1) / unit * unit
}

func describeModule() (*module, *failure) {
	own, page := &module{}, syscall.Getpagesize()
	var starts packer
	for _, one := range packages {
		if page > one.padding {
			return nil, fail(syscall.ENOEXEC, "cannot attach: the counters are padded for pages "+
				"of %d bytes, and this kernel has larger ones", one.padding)
		}
		wide, _, _ := one.counters()
		first := unsafe.Pointer(&wide[0])
		before := int(uintptr(first) % uintptr(page))
		words := roundUp(before+len(wide)*wordSize, page) / wordSize
		own.spans = append(own.spans, unsafe.Slice((*uint64)(unsafe.Add(first, -before)), words))
		starts = starts.littleEndian(uint64(own.words + before/wordSize))
		own.words += words
	}
	if own.words == 0 {
		return nil, fail(syscall.ENODATA, "cannot attach: none of the program's packages has "+
			"counters. Name them with -coverpkg")
	}
	body := packer{}.fields(3).
		word("version").number(bodyVersion).
		word("starts").bytes(string(starts)).
		word("map").bytesHead(len(buildMap()))
	own.head = append(packer{}.fields(6).
		word("version").number(manifestVersion).
		word("format").word("go").
		word("build_id").bytes("").
		word("segments").fields(1).word("counters").word("sum").
		word("runs").items(1).items(3).number(0).number(uint64(own.words)).word("counters").
		word("body").bytesHead(len(body)+len(buildMap())), body...)
	own.key = keyOf(own.head)
	return own, nil
}

func buildMap() string {
	return record[mapAt:]
}

// keyOf mixes a manifest's head into the map's digest, by FNV-1a, so that the map is not read.
func keyOf(head []byte) string {
	var hash uint64 = 0xcbf29ce484222325
	for _, part := range head {
		hash = (hash ^ uint64(part)) * 0x100000001b3
	}
	key := []byte(record[digestAt : digestAt+keySize])
	for at, part := range (packer{}).littleEndian(hash) {
		key[at] ^= part
	}
	return string(key)
}

func (own *module) manifestSize() int {
	return len(own.head) + len(buildMap())
}

func (own *module) writeManifest(buffer []byte) {
	copy(buffer[copy(buffer, own.head):], buildMap())
}
