//go:build linux && (amd64 || arm64)

package client

import (
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

const (
	memfdCloexec         = 1
	sigBlock, sigSetMask = 0, 2
)

func retry() {
	for isDone := false; !isDone; isDone = attachInSight() {
		time.Sleep(process.retry)
	}
}

func attachOnSignal() {
	wait := subscribe(process.signal)
	go func() {
		for wait(); !attachInSight(); wait() {
			if process.retry != 0 {
				retry()
				return
			}
		}
	}()
	nameSignal()
	note("will attach on signal %d", int(process.signal))
}

// attachInSight blocks the signal in one thread while it works. `shmprof attach` watches for that
// to end, as it does for the handler of a C program.
func attachInSight() bool {
	if process.signal == 0 {
		return attach()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer maskSignals(sigSetMask, maskSignals(sigBlock, 1<<(process.signal-1)))
	return attach()
}

func maskSignals(how uintptr, mask uint64) (before uint64) {
	syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, how, uintptr(unsafe.Pointer(&mask)),
		uintptr(unsafe.Pointer(&before)), unsafe.Sizeof(mask), 0, 0)
	return before
}

// nameSignal makes the mapping by whose name `shmprof attach` knows which signal to send.
func nameSignal() {
	var memfdCreate uintptr = 319 // the package syscall lacks it for x86-64
	if runtime.GOARCH == "arm64" {
		memfdCreate = 279
	}
	name := []byte("shmprof-signal-" + strconv.Itoa(int(process.signal)) + "\x00")
	fd, _, errno := syscall.Syscall(memfdCreate, uintptr(unsafe.Pointer(&name[0])), memfdCloexec, 0)
	if errno == 0 {
		syscall.Mmap(int(fd), 0, syscall.Getpagesize(), syscall.PROT_NONE, syscall.MAP_PRIVATE)
		syscall.Close(int(fd))
	}
}
