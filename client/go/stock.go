//go:build linux && (amd64 || arm64)

package client

import (
	"sync/atomic"
	_ "unsafe" // for link names
)

// Attached or not, GOCOVERDIR and runtime/coverage work as with -cover -covermode=atomic. Only the
// warning that GOCOVERDIR is not set is left out, if the program has attached or is waiting to.

// In the stock runtime's array, a function's counters follow their number, the id of its package
// and its own.
const stockHead = 3

// flushed has each package's counters as they were at the last flush.
var flushed [len(packages)][]uint64

// flush brings the stock runtime's 32-bit counters up to date, just before it uses them. It adds
// only what is new, so a program that clears those sees what it would without us, and ours count on.
//
//go:linkname flush shmprof.flush
func flush() {
	process.counters.Lock()
	defer process.counters.Unlock()
	for number, one := range packages {
		wide, stock, id := one.counters()
		if flushed[number] == nil {
			flushed[number] = make([]uint64, len(wide))
		}
		earlier := flushed[number]
		for function, blocks := range one.blocks {
			for at, part := range [stockHead]uint32{blocks, id, uint32(function)} {
				atomic.StoreUint32(&stock[at], part)
			}
			for at := range wide[:blocks] {
				if count := atomic.LoadUint64(&wide[at]); count != earlier[at] {
					atomic.AddUint32(&stock[stockHead+at], uint32(count-earlier[at]))
					earlier[at] = count
				}
			}
			wide, earlier, stock = wide[blocks:], earlier[blocks:], stock[stockHead+blocks:]
		}
	}
}
