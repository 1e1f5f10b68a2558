package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWhichAddressIsChosen(t *testing.T) {
	working := func(name string, addresses ...string) netInterface {
		made := netInterface{name: name, up: true, loopback: name == "lo"}
		for _, address := range addresses {
			made.addresses = append(made.addresses, netip.MustParseAddr(address))
		}
		return made
	}
	unplugged := working("ib0", "10.1.0.9")
	unplugged.up = false
	node := []netInterface{
		working("lo", "127.0.0.1", "::1"), working("ib3", "10.3.0.9"), working("ib2", "fd02::9", "10.2.0.9"), unplugged,
		working("ib1", "fe80::9", "fd01::9"), working("ib10"), working("veth", "fe80::8"),
	}
	for wanted, want := range map[string]string{
		"ib2":            "ib2 10.2.0.9:1",
		"ib1":            "ib1 [fd01::9]:1",
		"ib*":            "ib2 10.2.0.9:1",
		"eth0,ib3,ib2":   "ib3 10.3.0.9:1",
		"ib1,ib2":        "ib1 [fd01::9]:1",
		"10.3.0.0/16":    "ib3 10.3.0.9:1",
		"fd02::/64":      "ib2 [fd02::9]:1",
		"lo":             "lo 127.0.0.1:1",
		"::1/128":        "lo [::1]:1",
		"l*,0.0.0.0/0":   "ib2 10.2.0.9:1",
		"l*,64.0.0.0/2":  "matches no interface",
		"ib":             "matches no interface",
		"veth,fe80::/10": "matches no interface",
		"ib0":            "it has ib0 (10.1.0.9, down), ib1 (fe80::9, fd01::9), ib10 (no address), ib2",
	} {
		chosen, err := chooseEndpoint(strings.Split(wanted, ","), node)
		got := chosen.Interface + " " + Address(chosen.Address.String(), 1)
		if err != nil {
			got = fmt.Sprint(err)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", wanted, got, want)
		}
	}
}

func TestAPortForIPv6IsHeldInBothFamilies(t *testing.T) {
	probe, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	_ = probe.Close()
	port := must(ReservePort(true))
	defer port.Release()
	for family, address := range map[int]unix.Sockaddr{
		unix.AF_INET:  &unix.SockaddrInet4{Port: port.Number, Addr: [4]byte{127, 0, 0, 1}},
		unix.AF_INET6: &unix.SockaddrInet6{Port: port.Number, Addr: netip.IPv6Loopback().As16()},
	} {
		plain := must(unix.Socket(family, unix.SOCK_STREAM, 0))
		if err := unix.Bind(plain, address); !errors.Is(err, unix.EADDRINUSE) {
			t.Errorf("binding %v: %v", address, err)
		}
		_ = unix.Close(plain)
	}
	_ = must(new(net.ListenConfig).Listen(t.Context(), "tcp", Address("::1", port.Number))).Close()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAReservedPortIsOnlyForAServerThatMeansIt(t *testing.T) {
	port := must(ReservePort(false))
	defer port.Release()
	plain := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	defer unix.Close(plain) //nolint:errcheck // not under test
	if unix.Bind(plain, &unix.SockaddrInet4{Port: port.Number, Addr: [4]byte{127, 0, 0, 1}}) == nil {
		t.Error("the port is not held")
	}
	// Go's servers set SO_REUSEADDR, as gRPC's do.
	_ = must(new(net.ListenConfig).Listen(t.Context(), "tcp", Address("127.0.0.1", port.Number))).Close()
}
