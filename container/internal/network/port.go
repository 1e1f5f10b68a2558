package network

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

// A reservedPort is bound but not listened on. The kernel then gives it to nobody who asks for a
// free port, yet lets a server that names it and sets SO_REUSEADDR, as TensorFlow's does, have it.
// So the port is never let go while Python starts.
type reservedPort struct{ socket, number int }

// reservePort holds it on every IPv4 address, or with ipv6 on every address, as a server such as
// TensorFlow's binds them all, whichever one its peers use.
func reservePort(ipv6 bool) (reservedPort, error) {
	family, everywhere := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{})
	if ipv6 {
		family, everywhere = unix.AF_INET6, &unix.SockaddrInet6{}
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return reservedPort{}, fmt.Errorf("cannot reserve a port: %w", err)
	}
	var bound unix.Sockaddr
	if ipv6 {
		err = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if err == nil {
		err = unix.Bind(socket, everywhere)
	}
	if err == nil {
		// Set before binding, this could have got a port that another runner holds.
		err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		bound, err = unix.Getsockname(socket)
	}
	if err != nil {
		return reservedPort{}, errors.Join(fmt.Errorf("cannot reserve a port: %w", err), unix.Close(socket))
	}
	if ipv6 {
		return reservedPort{socket, bound.(*unix.SockaddrInet6).Port}, nil
	}
	return reservedPort{socket, bound.(*unix.SockaddrInet4).Port}, nil
}

func (r *runner) reservePort() (number int, _ error) {
	port, err := reservePort(r.endpoint.address.Is6())
	if err == nil {
		r.ports = append(r.ports, port)
	}
	return port.number, err
}

func (r *runner) releasePorts() {
	for _, port := range r.ports {
		port.release()
	}
	r.ports = nil
}

func addressOf(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (p reservedPort) release() { _ = unix.Close(p.socket) } // it holds no data
