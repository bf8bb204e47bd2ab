// Package early has busy goroutines that keep their own tally. It imports so little that it is
// initialised before the coverage runtime, so with SPIN they are running during an attach at startup.
package early

import (
	"sync"
	"sync/atomic"
	"syscall"
)

var (
	stopping atomic.Bool
	tally    atomic.Int64
	running  sync.WaitGroup
)

func init() {
	if _, isSet := syscall.Getenv("SPIN"); isSet {
		Spin(2)
	}
}

func step() int64 {
	return 1
}

// Spin returns when all the goroutines are running.
func Spin(goroutines int) {
	started := make(chan bool)
	for range goroutines {
		running.Add(1)
		go func() {
			defer running.Done()
			steps := step()
			for started <- true; !stopping.Load(); {
				steps += step()
			}
			tally.Add(steps)
		}()
	}
	for range goroutines {
		<-started
	}
}

// Stop returns how often step has been called.
func Stop() int {
	stopping.Store(true)
	running.Wait()
	return int(tally.Load())
}
