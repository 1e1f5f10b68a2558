package blockio

import (
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleTime is less than the 4 seconds for which a DataNode waits for another request by default.
	maxIdleTime = 3 * time.Second
	// maxIdleConns bounds the threads that are kept waiting in DataNodes.
	maxIdleConns = 64
	// maxLeftoverBytes is the most of an abandoned range that is read past to save its connection.
	maxLeftoverBytes = 256 << 10
)

// A pool keeps connections between reads, which saves a handshake, a login and a new thread in the DataNode.
type pool struct {
	mu       sync.Mutex
	conns    []*idleConn // with the oldest first
	isClosed bool
}

type idleConn struct {
	*conn
	// leftover is a download that must be finished first, or nil. By then its bytes have arrived.
	leftover *download
	expiry   *time.Timer
}

func (p *pool) put(idle *idleConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed {
		_ = idle.Close() // it was only read
		return
	}
	if len(p.conns) == maxIdleConns {
		_ = p.remove(0).Close() // it was only read
	}
	p.conns = append(p.conns, idle)
	idle.expiry = time.AfterFunc(maxIdleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if at := slices.Index(p.conns, idle); at >= 0 {
			_ = p.remove(at).Close() // it was only read
		}
	})
}

// take returns the connection to a DataNode that was used last, or nil.
func (p *pool) take(address string) *idleConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, idle := range slices.Backward(p.conns) {
		if idle.address == address {
			return p.remove(at)
		}
	}
	return nil
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed = true
	for len(p.conns) > 0 {
		_ = p.remove(0).Close() // it was only read
	}
}

// remove needs the lock.
func (p *pool) remove(at int) *idleConn {
	idle := p.conns[at]
	idle.expiry.Stop()
	p.conns = slices.Delete(p.conns, at, at+1)
	return idle
}
