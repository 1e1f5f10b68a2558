package control

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const tlsHandshakeRecord = 0x16

// A protocolListener accepts those of a port's connections that speak one protocol.
type protocolListener struct {
	net.Listener
	accepted chan acceptResult
	closed   chan struct{}
}

type acceptResult struct {
	conn net.Conn
	err  error
}

func (l protocolListener) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l protocolListener) offer(next acceptResult) {
	select {
	case l.accepted <- next:
	case <-l.closed:
		if next.conn != nil {
			_ = next.conn.Close() // nothing was read
		}
	}
}

// splitPort tells TLS from plain HTTP by a connection's first byte, so that a firewall needs one opening for both.
// Closing either listener closes the port.
func splitPort(port net.Listener) (secure, plain net.Listener) {
	closed := make(chan struct{})
	withTLS := protocolListener{port, make(chan acceptResult), closed}
	without := protocolListener{port, make(chan acceptResult), closed}
	go func() {
		defer close(closed)
		for {
			conn, err := port.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				// The HTTP server knows which errors are temporary, and pauses after them.
				withTLS.offer(acceptResult{err: err})
				continue
			}
			go func() {
				switch first, err := peek(conn); {
				case err != nil:
					_ = conn.Close() // it has said nothing
				case first == tlsHandshakeRecord:
					withTLS.offer(acceptResult{conn: conn})
				default:
					without.offer(acceptResult{conn: conn})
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
