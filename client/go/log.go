//go:build linux && (amd64 || arm64)

package client

import (
	"fmt"
	"strings"
	"syscall"
)

// failure is why an attach did not happen. Its message has the remedy.
type failure struct {
	errno   syscall.Errno
	message string
}

func fail(err error, format string, values ...any) *failure {
	errno, isErrno := err.(syscall.Errno)
	if !isErrno {
		errno = syscall.EPROTO
	}
	return &failure{errno, fmt.Sprintf(format, values...)}
}

func (problem *failure) log() {
	logEvent("failed", problem.errno, problem.message)
}

func note(format string, values ...any) {
	logEvent("", 0, fmt.Sprintf(format, values...))
}

// logEvent writes only where the environment asks for it. An event without a kind is a remark,
// which the event file does not get.
func logEvent(kind string, errno syscall.Errno, message string) {
	if process.logFile == "" && process.eventFile == "" {
		return
	}
	// Control characters could forge a line of the log, or send commands to a terminal.
	message = strings.Map(func(char rune) rune {
		if char < ' ' || char == 0x7f {
			return '?'
		}
		return char
	}, message)
	pid := syscall.Getpid()
	if kind != "" && process.eventFile != "" {
		appendTo(process.eventFile, packer{}.fields(4).
			word("message").bytes(message).
			word("pid").number(uint64(pid)).
			word("errno").number(uint64(errno)).
			word("kind").word(kind))
	}
	if errno != 0 {
		message += fmt.Sprintf(" (errno %d)", uint64(errno))
	}
	line := fmt.Appendf(nil, "shmprof[%d]: %s\n", pid, message)
	if process.logFile == "stderr" {
		syscall.Write(2, line) // os.Stderr would end the program if its pipe were closed
	} else if process.logFile != "" {
		appendTo(process.logFile, line)
	}
}

// appendTo makes one write, so that the output of several processes is never interleaved.
func appendTo(path string, data []byte) {
	const flags = syscall.O_WRONLY | syscall.O_APPEND | syscall.O_CREAT | syscall.O_CLOEXEC |
		syscall.O_NONBLOCK | syscall.O_NOCTTY
	if fd, err := syscall.Open(path, flags, 0o666); err == nil {
		syscall.Write(fd, data)
		syscall.Close(fd)
	}
}
