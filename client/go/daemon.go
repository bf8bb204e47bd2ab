//go:build linux && (amd64 || arm64)

package client

import (
	"syscall"
	"time"
)

const (
	systemSocket = "/run/shmprof/shmprof.sock"
	largestErrno = 4095
)

func advice(err error) string {
	switch err {
	case syscall.ENOENT:
		return "there is no such socket. Start `shmprof daemon`, or set SHMPROF_SOCKET"
	case syscall.ECONNREFUSED:
		return "nobody listens there. Start `shmprof daemon` again"
	case syscall.EACCES:
		return "permission denied. Check the modes of the socket and its directories"
	case syscall.ENAMETOOLONG:
		return "a socket's path can have at most 107 bytes. Choose a shorter one"
	case syscall.ETIMEDOUT:
		return "it did not answer in time. Check that it is not stopped, or raise SHMPROF_TIMEOUT"
	case syscall.EMFILE:
		return "this process has no descriptor left. Raise its limit"
	case syscall.EPROTO, syscall.EPROTOTYPE:
		return "the program there is not a shmprof daemon. Check the socket's path"
	}
	return "the connection failed. See the daemon's log"
}

// reachDaemon tries the given connection, the named socket, or else the default ones.
func reachDaemon(given descriptor) (connection, *failure) {
	deadline := time.Now().Add(process.timeout)
	if given.isSet {
		daemon, err := dial(given.fd, deadline)
		if err != nil {
			return daemon, fail(err, "descriptor %d is not connected to a daemon: "+
				"pass on one from shmprof_connect or `run --fd`", given.fd)
		}
		return daemon, nil
	}
	path := process.socket
	if path == "" {
		if daemon, err := connect(process.userSocket, deadline); err == nil {
			return daemon, nil
		}
		path = systemSocket
	}
	daemon, err := connect(path, deadline)
	if err != nil {
		return daemon, fail(err, "cannot reach a daemon at %s: %s", path, advice(err))
	}
	return daemon, nil
}

// requestRegion returns the region's descriptor, which the caller must close.
func (c connection) requestRegion(own *module) (int, *failure) {
	claim := packer(own.key).littleEndian(uint64(own.manifestSize()))
	err := c.send(message("attach", 4).
		word("name").bytes(process.name).
		word("labels").bytes(process.labels).
		word("size").number(uint64(own.regionSize(false))).
		word("modules").bytes(string(claim)), nil)
	if err == syscall.EPIPE || err == syscall.ECONNRESET {
		err = nil // a daemon that turns a connection away says why before it closes
	}
	for hasWritten := false; err == nil; hasWritten = true {
		var reply map[string]value
		var fd int
		if reply, fd, err = c.receive(); err != nil {
			break
		}
		op := reply["op"].text
		if op == "region" && fd != noDescriptor {
			return fd, nil
		}
		err = syscall.EPROTO
		if op == "need" && reply["key"].text == own.key && !hasWritten {
			err = supplyManifest(own, fd)
		}
		closeIfOpen(fd)
		if code := reply["errno"].number; op == "error" && code > 0 && code <= largestErrno {
			return 0, fail(syscall.Errno(code), "the daemon refused: %s", reply["message"].text)
		}
		if err == nil {
			err = c.send(message("written", 0), nil)
		}
	}
	return 0, fail(err, "cannot attach to the daemon: %s", advice(err))
}

// supplyManifest writes through a mapping, to which no limit on the size of files applies.
func supplyManifest(own *module, fd int) error {
	var status syscall.Stat_t
	if syscall.Fstat(fd, &status) != nil || status.Size < int64(own.manifestSize()) {
		return syscall.EPROTO
	}
	buffer, err := syscall.Mmap(fd, 0, own.manifestSize(), readWrite, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	own.writeManifest(buffer)
	return syscall.Munmap(buffer)
}
