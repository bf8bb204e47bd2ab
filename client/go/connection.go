//go:build linux && (amd64 || arm64)

package client

import (
	"syscall"
	"time"
	"unsafe"
)

const (
	protocolVersion = 1
	maxMessage      = 65536
	maxSocketPath   = 107
	socketType      = syscall.SOCK_SEQPACKET | syscall.SOCK_CLOEXEC
	noDescriptor    = -1
	pollIn, pollOut = 1, 4
)

// connection is a socket on which no call waits beyond the deadline.
type connection struct {
	fd       int
	name     string
	deadline time.Time
}

func message(op string, moreFields byte) packer {
	return packer{}.fields(3 + moreFields).
		word("op").word(op).
		word("version").number(protocolVersion).
		word("role").word("attach")
}

func connect(path string, deadline time.Time) (connection, error) {
	if len(path) > maxSocketPath {
		return connection{}, syscall.ENAMETOOLONG
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, socketType, 0)
	if err != nil {
		return connection{}, err
	}
	for err = syscall.EINTR; err == syscall.EINTR && time.Now().Before(deadline); {
		// A full backlog cannot be polled for, but connect heeds the send timeout.
		left := syscall.NsecToTimeval(int64(max(time.Until(deadline), time.Millisecond)))
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &left)
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: path})
	}
	if err == nil {
		return connection{fd, path, deadline}, nil
	}
	syscall.Close(fd)
	if err == syscall.EAGAIN || err == syscall.EINTR {
		err = syscall.ETIMEDOUT
	}
	return connection{}, err
}

// dial makes a connection of our own through one that other processes may share.
func dial(shared int, deadline time.Time) (connection, error) {
	kind, err := syscall.GetsockoptInt(shared, syscall.SOL_SOCKET, syscall.SO_TYPE)
	if err != nil {
		return connection{}, err
	}
	if kind != syscall.SOCK_SEQPACKET {
		return connection{}, syscall.EPROTOTYPE
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, socketType, 0)
	if err != nil {
		return connection{}, err
	}
	defer syscall.Close(ends[1])
	// This comes before the first message, so that the daemon learns the sender's pid.
	syscall.SetsockoptInt(ends[1], syscall.SOL_SOCKET, syscall.SO_PASSCRED, 1)
	through := connection{fd: shared, deadline: deadline}
	if err = through.send(message("dial", 0), syscall.UnixRights(ends[1])); err != nil {
		syscall.Close(ends[0])
		return connection{}, err
	}
	return connection{ends[0], "the daemon", deadline}, nil
}

// whenReady repeats a call for as long as it would block.
func (c connection) whenReady(event int16, call func() error) error {
	for {
		if err := call(); err != syscall.EAGAIN && err != syscall.EINTR {
			return err
		}
		left := time.Until(c.deadline)
		if left <= 0 {
			return syscall.ETIMEDOUT
		}
		watched := struct {
			fd              int32
			wanted, arrived int16
		}{fd: int32(c.fd), wanted: event}
		timeout := syscall.NsecToTimespec(int64(left))
		_, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1,
			uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
		if errno != 0 && errno != syscall.EINTR {
			return errno
		}
	}
}

func (c connection) send(data, rights []byte) error {
	return c.whenReady(pollOut, func() error {
		return syscall.Sendmsg(c.fd, data, rights, nil, syscall.MSG_DONTWAIT|syscall.MSG_NOSIGNAL)
	})
}

// receive returns a message's fields, and its descriptor, which the caller must close.
func (c connection) receive() (map[string]value, int, error) {
	data, control := make([]byte, maxMessage), make([]byte, syscall.CmsgSpace(4))
	var size, controlSize, flags int
	read := func() (err error) {
		const options = syscall.MSG_DONTWAIT | syscall.MSG_CMSG_CLOEXEC
		size, controlSize, flags, _, err = syscall.Recvmsg(c.fd, data, control, options)
		return err
	}
	err := c.whenReady(pollIn, read)
	if err == syscall.ECONNRESET { // a daemon's last words are queued behind this error
		err = c.whenReady(pollIn, read)
	}
	if err != nil {
		return nil, noDescriptor, err
	}
	fd := noDescriptor
	parts, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for at := range parts {
		received, _ := syscall.ParseUnixRights(&parts[at])
		for _, one := range received {
			closeIfOpen(fd)
			fd = one
		}
	}
	if fd == noDescriptor && flags&syscall.MSG_CTRUNC != 0 {
		return nil, fd, syscall.EMFILE
	}
	if size == 0 {
		closeIfOpen(fd)
		return nil, noDescriptor, syscall.ECONNRESET
	}
	return unpack(data[:size]), fd, nil
}

func closeIfOpen(fd int) {
	if fd != noDescriptor {
		syscall.Close(fd)
	}
}
