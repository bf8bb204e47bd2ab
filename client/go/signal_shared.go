//go:build linux && (amd64 || arm64) && !alone

package client

import (
	"os"
	"os/signal"
	"syscall"
)

// subscribe returns a function that waits for the signal. This one is for a program that has the
// package os/signal, which must be the only reader of the runtime's signals.
func subscribe(number syscall.Signal) (wait func()) {
	arrivals := make(chan os.Signal, 1)
	signal.Notify(arrivals, number)
	return func() { <-arrivals }
}
