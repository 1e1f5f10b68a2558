package network

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Port is bound but not listened on. The kernel then gives it to nobody who asks for a
// free port, yet lets a server that names it and sets SO_REUSEADDR, as TensorFlow's does, have it.
// So the port is never let go while Python starts.
type Port struct {
	socket int
	Number int
}

// ReservePort holds a free port on every IPv4 address, or with ipv6 on every address. A server such as
// TensorFlow's binds them all, whichever one its peers use.
func ReservePort(ipv6 bool) (Port, error) {
	family, everywhere := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{})
	if ipv6 {
		family, everywhere = unix.AF_INET6, &unix.SockaddrInet6{}
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, fmt.Errorf("cannot reserve a port: %w", err)
	}
	var bound unix.Sockaddr
	if ipv6 {
		err = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if err == nil {
		err = unix.Bind(socket, everywhere)
	}
	if err == nil {
		// If this were set before binding, the kernel could choose a port that another runner holds.
		err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		bound, err = unix.Getsockname(socket)
	}
	if err != nil {
		return Port{}, errors.Join(fmt.Errorf("cannot reserve a port: %w", err), unix.Close(socket))
	}
	if ipv6 {
		return Port{socket, bound.(*unix.SockaddrInet6).Port}, nil
	}
	return Port{socket, bound.(*unix.SockaddrInet4).Port}, nil
}

// Address joins a host and a port.
func Address(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// Release lets the port go.
func (p Port) Release() { _ = unix.Close(p.socket) } // it holds no data
