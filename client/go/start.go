//go:build linux && (amd64 || arm64)

// Package client moves a Go program's counters into a region.
//
// No program imports it. `shmprof go` compiles it for each link, and Go's own coverage package
// calls the functions in this file by their link names. Two rules follow from that. The package is
// never initialised, so it has no init function and no variable whose value must be computed. And
// it imports only what every program with coverage has, except in signal_shared.go.
//
// A late attach takes one goroutine, which ends with it. Once attached, the program keeps no
// descriptor of ours and makes no system call for us. With -coverpkg=all, the counts of the
// standard library include the few calls that an attach makes.
package client

import (
	"sync"
	"syscall"
	_ "unsafe" // for link names
)

var process struct {
	settings
	// This lock keeps an attach apart from a reading for the stock runtime.
	counters   sync.Mutex
	isAttached bool
}

// start runs while the program's packages are being initialised.
//
//go:linkname start shmprof.start
func start() {
	process.read()
	if process.signal == 0 && process.hasWayIn() {
		attach()
	}
}

// ready runs when all imported packages have been initialised, which os/signal needs.
//
//go:linkname ready shmprof.ready
func ready() {
	if process.signal != 0 {
		attachOnSignal()
	} else if process.retry != 0 && !process.isAttached {
		go retry()
	}
}

// isWanted says that a region has the counts or is awaited, so that nobody misses GOCOVERDIR. It
// reads isAttached only if no goroutine has been started that could write it.
//
//go:linkname isWanted shmprof.isWanted
func isWanted() bool {
	return process.signal != 0 || process.retry != 0 || process.isAttached
}

// attach reports whether it succeeded. One goroutine at a time may call it.
func attach() bool {
	if problem := tryAttach(); problem != nil {
		problem.log()
		return false
	}
	process.isAttached = true
	return true
}

func tryAttach() *failure {
	if process.badDescription != nil {
		return process.badDescription
	}
	own, problem := describeModule()
	if problem != nil {
		return problem
	}
	given := process.given
	if given.isSet && !given.isIntact() {
		problem = fail(syscall.EBADF, "descriptor %d is not the one that the environment names: "+
			"keep it open for this program", given.fd)
		if process.socket == "" {
			return problem
		}
		problem.log()
		given = descriptor{}
	}
	if given.isRegion {
		return own.enter(given.fd, true, "a supplied region")
	}
	daemon, problem := reachDaemon(given)
	if problem != nil {
		return problem
	}
	defer syscall.Close(daemon.fd)
	region, problem := daemon.requestRegion(own)
	if problem != nil {
		return problem
	}
	defer syscall.Close(region) // the mapping holds its lock from now on
	return own.enter(region, false, daemon.name)
}
