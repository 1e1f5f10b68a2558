package gpu

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// A lock is a name in the abstract socket namespace: every user shares it, it has no file, and
// the kernel frees it when its holder dies. Every version of Treadle must use the same name.
type lock struct{ release func() }

var errHeld = errors.New("another task holds it")

func lockAddress(uuid string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@treadle/gpu/" + uuid}
}

func newSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

func tryLock(uuid string) (*lock, error) {
	socket, err := newSocket()
	if err != nil {
		return nil, err
	}
	held := &lock{release: sync.OnceFunc(func() { _ = unix.Close(socket) })} // nothing was written
	err = unix.Bind(socket, lockAddress(uuid))
	if err == nil {
		err = unix.Listen(socket, unix.SOMAXCONN) // only for holderOf: nothing is ever accepted
	}
	if err == nil {
		return held, nil
	}
	held.release()
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, errHeld
	}
	return nil, err
}

func releaseAll(locks []*lock) {
	for _, held := range locks {
		held.release()
	}
}

// holderOf names the process that has a lock, as far as the kernel tells.
func holderOf(uuid string) string {
	const someone = "another task"
	socket, err := newSocket()
	if err != nil {
		return someone
	}
	defer unix.Close(socket) //nolint:errcheck // nothing was written
	if unix.Connect(socket, lockAddress(uuid)) != nil {
		return someone
	}
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid == 0 {
		return someone
	}
	return fmt.Sprintf("process %d of user %d", peer.Pid, peer.Uid)
}
