//go:build linux && (amd64 || arm64) && alone

package client

import (
	"syscall"
	_ "unsafe" // for link names
)

//go:linkname enableSignal os/signal.signal_enable
func enableSignal(number uint32)

//go:linkname receiveSignal os/signal.signal_recv
func receiveSignal() uint32

// subscribe returns a function that waits for the signal. This one is for a program without the
// package os/signal, and takes that package's place as the reader of the runtime's signals.
func subscribe(number syscall.Signal) (wait func()) {
	enableSignal(uint32(number))
	return func() { receiveSignal() }
}
