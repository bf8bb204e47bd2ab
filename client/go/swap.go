//go:build linux && (amd64 || arm64)

package client

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// Counters are moved without stopping any goroutine. A pipe is given references to the old pages,
// the region's zeroed pages are mapped in their place, and then the pipe is read. By then nothing
// can write to the old pages, so adding their words to the new ones is exact. An increment is one
// atomic operation, which lands on one page or on the other.

const (
	pagesAtOnce    = 16 // what a pipe holds, unless its user has too many
	spliceNonblock = 2
)

type mover struct {
	region  int
	pipe    [2]int
	hasPipe bool
	old     []uint64
	isExact bool
}

// swap maps the file from `offset` on over each span in turn.
func swap(spans [][]uint64, region, offset int) (isExact bool, err error) {
	process.counters.Lock()
	defer process.counters.Unlock()
	// After a fork, a write would go to a copy of the page that the pipe holds.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	m := mover{region: region, isExact: true}
	m.old = make([]uint64, pagesAtOnce*syscall.Getpagesize()/wordSize)
	if m.hasPipe = syscall.Pipe2(m.pipe[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK) == nil; m.hasPipe {
		defer syscall.Close(m.pipe[0])
		defer syscall.Close(m.pipe[1])
	}
	for _, span := range spans {
		for len(span) > 0 {
			moved, err := m.move(span[:min(len(span), len(m.old))], offset)
			if err != nil {
				return false, err
			}
			span, offset = span[moved:], offset+moved*wordSize
		}
	}
	return m.isExact, nil
}

// move moves at least the first page, and returns how many words it has moved.
func (m *mover) move(words []uint64, offset int) (int, error) {
	held := m.hold(words)
	if held > 0 {
		words = words[:held]
	} else {
		m.isExact = m.isExact && runtime.NumGoroutine() == 1
		for at := range words {
			m.old[at] = atomic.LoadUint64(&words[at])
		}
	}
	size := len(words) * wordSize
	_, _, errno := syscall.Syscall6(syscall.SYS_MMAP, uintptr(unsafe.Pointer(&words[0])),
		uintptr(size), readWrite, syscall.MAP_SHARED|syscall.MAP_FIXED, uintptr(m.region),
		uintptr(offset))
	if errno != 0 {
		return 0, errno
	}
	if held > 0 {
		got, err := syscall.Read(m.pipe[0], unsafe.Slice((*byte)(unsafe.Pointer(&m.old[0])), size))
		if err != nil || got != size {
			return 0, syscall.EIO
		}
	}
	for at, count := range m.old[:len(words)] {
		if count != 0 {
			atomic.AddUint64(&words[at], count)
		}
	}
	return len(words), nil
}

// hold puts the first pages into the pipe. It returns their words, or 0 if that is not allowed.
func (m *mover) hold(words []uint64) int {
	if !m.hasPipe {
		return 0
	}
	// A page that was never written is the kernel's page of zeros, which a write would replace.
	for at := 0; at < len(words); at += syscall.Getpagesize() / wordSize {
		atomic.AddUint64(&words[at], 0)
	}
	pages := syscall.Iovec{Base: (*byte)(unsafe.Pointer(&words[0]))}
	pages.SetLen(len(words) * wordSize)
	size, _, errno := syscall.Syscall6(syscall.SYS_VMSPLICE, uintptr(m.pipe[1]),
		uintptr(unsafe.Pointer(&pages)), 1, spliceNonblock, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(size) / wordSize
}
