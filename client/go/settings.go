//go:build linux && (amd64 || arm64)

package client

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	_ "unsafe" // for link names
)

const (
	defaultTimeout = 3 * time.Second
	longestWait    = 1e9 // seconds
	atSecure       = 23  // AT_SECURE in the auxiliary vector
)

// settings are the environment as it was at startup.
type settings struct {
	executable, name, labels string
	socket, userSocket       string
	logFile, eventFile       string
	given                    descriptor
	timeout, retry           time.Duration
	signal                   syscall.Signal
	badDescription           *failure
}

// descriptor is an inherited connection, or a supplied region.
type descriptor struct {
	isSet, isRegion bool
	fd              int
	inode           uint64
}

func (given descriptor) isIntact() bool {
	var status syscall.Stat_t
	return given.inode == 0 || syscall.Fstat(given.fd, &status) == nil && status.Ino == given.inode
}

//go:linkname auxiliaryVector runtime.getAuxv
func auxiliaryVector() []uintptr

func isSecure() bool {
	vector := auxiliaryVector()
	for at := 0; at+1 < len(vector); at += 2 {
		if vector[at] == atSecure {
			return vector[at+1] != 0
		}
	}
	return false
}

func (s *settings) hasWayIn() bool {
	return s.socket != "" || s.given.isSet
}

func (s *settings) read() {
	if isSecure() {
		return
	}
	if s.logFile = os.Getenv("SHMPROF_LOG"); s.logFile != "stderr" {
		s.logFile = absolute(s.logFile)
	}
	s.eventFile = absolute(os.Getenv("SHMPROF_EVENTS_V1"))
	s.socket = os.Getenv("SHMPROF_SOCKET")
	if path := absolute(s.socket); len(path) <= maxSocketPath {
		s.socket = path
	}
	s.timeout = readSeconds("SHMPROF_TIMEOUT", defaultTimeout)
	s.retry = readSeconds("SHMPROF_RETRY", 0)
	s.signal = readSignal()
	s.given = readDescriptor("SHMPROF_REGION_FD")
	if s.given.isRegion = s.given.isSet; !s.given.isSet {
		s.given = readDescriptor("SHMPROF_FD")
	}
	if s.hasWayIn() || s.signal != 0 || s.retry != 0 {
		s.readDescription()
		directory := os.Getenv("XDG_RUNTIME_DIR")
		if directory == "" {
			directory = "/run/user/" + strconv.Itoa(os.Geteuid())
		}
		s.userSocket = directory + "/shmprof/shmprof.sock"
	}
}

func (s *settings) readDescription() {
	var err error
	if s.executable, err = os.Executable(); err != nil && len(os.Args) > 0 {
		s.executable = absolute(os.Args[0]) // a sandbox may have no /proc
	}
	s.name, s.labels = os.Getenv("SHMPROF_NAME"), os.Getenv("SHMPROF_LABELS")
	if s.name == "" {
		s.name = s.executable[strings.LastIndexByte(s.executable, '/')+1:]
	}
	if s.name == "" {
		s.name = "unnamed"
	}
	if len(s.executable) >= pathSize {
		s.executable = ""
	}
	if len(s.name) >= nameSize || len(s.labels) >= labelsSize {
		s.badDescription = fail(syscall.ENAMETOOLONG, "cannot attach: SHMPROF_NAME can have "+
			"%d bytes, and SHMPROF_LABELS %d. Shorten them", nameSize-1, labelsSize-1)
	}
	for _, item := range strings.Split(s.labels, ",") {
		key, _, hasValue := strings.Cut(item, "=")
		if hasValue != (strings.TrimSpace(key) != "") {
			s.badDescription = fail(syscall.EINVAL,
				"cannot attach: SHMPROF_LABELS must look like key=value,key=value")
		}
	}
}

// absolute keeps a path valid if the program changes its directory.
func absolute(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	directory, err := syscall.Getwd()
	if err != nil {
		return path
	}
	return directory + "/" + path
}

func readSeconds(variable string, otherwise time.Duration) time.Duration {
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0.001 {
		return time.Duration(min(seconds, longestWait) * float64(time.Second))
	}
	note("ignoring %s=%s: give seconds, such as 5 or 0.5", variable, text)
	return otherwise
}

func readDescriptor(variable string) descriptor {
	text := os.Getenv(variable)
	if text == "" {
		return descriptor{}
	}
	number, rest, hasInode := strings.Cut(text, ":")
	fd, err := strconv.ParseUint(number, 10, 31)
	var inode uint64
	if err == nil && hasInode {
		inode, err = strconv.ParseUint(rest, 10, 64)
	}
	if err != nil {
		fail(syscall.EINVAL, "ignoring %s=%s: give N or N:INODE", variable, text).log()
		return descriptor{}
	}
	return descriptor{isSet: true, fd: int(fd), inode: inode}
}

// readSignal refuses SIGURG, which Go's scheduler sends to its own threads all the time.
func readSignal() syscall.Signal {
	text := os.Getenv("SHMPROF_SIGNAL")
	if text == "" {
		return 0
	}
	number, _ := strconv.Atoi(text)
	for name, known := range map[string]syscall.Signal{
		"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "HUP": syscall.SIGHUP,
		"WINCH": syscall.SIGWINCH, "PWR": syscall.SIGPWR,
	} {
		if name == strings.TrimPrefix(text, "SIG") || number == int(known) {
			return known
		}
	}
	if number >= 35 && number <= 64 { // the real-time signals that no libc reserves
		return syscall.Signal(number)
	}
	note("ignoring SHMPROF_SIGNAL=%s: for Go, give USR1, USR2, HUP, WINCH, PWR or a number "+
		"from 35 to 64", text)
	return 0
}
