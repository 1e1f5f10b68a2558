package feed

import (
	"context"
	"maps"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// openIterations has the iterations that have not been left at the coordinator. Its zero value is
// empty, and it is safe for concurrent use.
type openIterations struct {
	mu   sync.Mutex
	left map[*iteration]chan struct{}
}

// add notes an iteration, until remove is called.
func (o *openIterations) add(it *iteration) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.left == nil {
		o.left = map[*iteration]chan struct{}{}
	}
	o.left[it] = make(chan struct{})
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		close(o.left[it])
		delete(o.left, it)
	}
}

// awaitHangUps waits until the iterations that the script has dropped have been left. A script that drops one and
// begins another uses two connections, and the service could otherwise see those in either order.
func (o *openIterations) awaitHangUps(ctx context.Context) {
	o.mu.Lock()
	open := maps.Clone(o.left)
	o.mu.Unlock()
	for it, left := range open {
		if it.isDropped() {
			select {
			case <-left:
			case <-ctx.Done():
			}
		}
	}
}

func hasHungUp(conn *net.UnixConn) (hasHungUp bool) {
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(socket uintptr) {
			polled := []unix.PollFd{{Fd: int32(socket), Events: unix.POLLRDHUP}}
			for {
				if _, err := unix.Poll(polled, 0); err != unix.EINTR {
					break
				}
			}
			hasHungUp = polled[0].Revents != 0
		})
	}
	return hasHungUp || err != nil
}
