package control

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const tlsHandshakeRecord = 0x16

// A branch is those of a port's connections that speak one protocol.
type branch struct {
	net.Listener
	accepted chan acceptance
	closed   chan struct{}
}

type acceptance struct {
	conn net.Conn
	err  error
}

func (b branch) Accept() (net.Conn, error) {
	select {
	case next := <-b.accepted:
		return next.conn, next.err
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b branch) offer(next acceptance) {
	select {
	case b.accepted <- next:
	case <-b.closed:
		if next.conn != nil {
			_ = next.conn.Close() // nothing was read
		}
	}
}

// splitPort tells TLS from plain HTTP by a connection's first byte, so that a firewall needs one
// opening for both. Closing either branch closes the port.
func splitPort(port net.Listener) (secure, plain net.Listener) {
	closed := make(chan struct{})
	withTLS, without := branch{port, make(chan acceptance), closed}, branch{port, make(chan acceptance), closed}
	go func() {
		defer close(closed)
		for {
			conn, err := port.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				withTLS.offer(acceptance{err: err}) // its server knows which are passing, and pauses
				continue
			}
			go func() {
				switch first, err := peek(conn); {
				case err != nil:
					_ = conn.Close() // it has said nothing
				case first == tlsHandshakeRecord:
					withTLS.offer(acceptance{conn: conn})
				default:
					without.offer(acceptance{conn: conn})
				}
			}()
		}
	}()
	return withTLS, without
}

func peek(conn net.Conn) (byte, error) {
	socket, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	err = errors.Join(conn.SetReadDeadline(time.Now().Add(handshakeTimeout)),
		socket.Read(func(descriptor uintptr) bool {
			_, _, err := unix.Recvfrom(int(descriptor), first[:], unix.MSG_PEEK) // a server will meet any other fault
			return !errors.Is(err, unix.EAGAIN)
		}))
	return first[0], errors.Join(err, conn.SetReadDeadline(time.Time{}))
}
