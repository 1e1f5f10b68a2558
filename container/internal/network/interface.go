// Package network chooses the address at which a task's peers reach it, and reserves its ports.
package network

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A netInterface is one of the node's network interfaces.
type netInterface struct {
	name         string
	up, loopback bool
	addresses    []netip.Addr
}

// An Endpoint is where a task's peers reach it. It is zero if they go by the node's name.
type Endpoint struct {
	Interface string
	Address   netip.Addr
}

// FindEndpoint picks an address of this node by the choices of treadle.network.interface.
func FindEndpoint(wanted []string) (Endpoint, error) {
	interfaces, err := listInterfaces()
	if err != nil {
		return Endpoint{}, fmt.Errorf("cannot list the node's network interfaces: %w", err)
	}
	return chooseEndpoint(wanted, interfaces)
}

// Host is how the task's peers name it.
func (e Endpoint) Host() string {
	if e.Address.IsValid() {
		return e.Address.String()
	}
	return os.Getenv("NM_HOST")
}

func listInterfaces() (interfaces []netInterface, _ error) {
	listed, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, each := range listed {
		addresses, err := each.Addrs()
		if err != nil {
			return nil, err
		}
		const working = net.FlagUp | net.FlagRunning
		found := netInterface{
			name: each.Name, up: each.Flags&working == working, loopback: each.Flags&net.FlagLoopback != 0,
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				found.addresses = append(found.addresses, prefix.Addr())
			}
		}
		interfaces = append(interfaces, found)
	}
	return interfaces, nil
}

// chooseEndpoint takes the first choice that matches. Among its matches it prefers IPv4, and then goes
// by name and not by the kernel's order, so that nodes of one kind choose alike.
func chooseEndpoint(wanted []string, interfaces []netInterface) (Endpoint, error) {
	interfaces = slices.SortedFunc(slices.Values(interfaces), func(a, b netInterface) int {
		return strings.Compare(a.name, b.name)
	})
	for _, choice := range wanted {
		for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
			for _, each := range interfaces {
				for _, address := range each.addresses {
					if family(address) && each.matches(choice, address) {
						return Endpoint{each.name, address}, nil
					}
				}
			}
		}
	}
	var present []string
	for _, each := range interfaces {
		present = append(present, each.String())
	}
	return Endpoint{}, fmt.Errorf("treadle.network.interface is %s, which matches no interface of this node "+
		"that is up and has a usable address; it has %s. "+
		"List a choice for each kind of node, or keep the job off this one with a node label",
		strings.Join(wanted, ","), strings.Join(present, ", "))
}

func (a netInterface) matches(choice string, address netip.Addr) bool {
	// A link-local address needs a zone, which means nothing on another node.
	if !a.up || address.Is6() && address.IsLinkLocalUnicast() {
		return false
	}
	if network, err := netip.ParsePrefix(choice); err == nil {
		return network.Contains(address) && (!a.loopback || network.Addr().IsLoopback())
	}
	isMatch, _ := path.Match(choice, a.name) // the client has checked the pattern
	return choice == a.name || isMatch && !a.loopback
}

func (a netInterface) String() string {
	var facts []string
	for _, address := range a.addresses {
		facts = append(facts, address.String())
	}
	if facts == nil {
		facts = []string{"no address"}
	}
	if !a.up {
		facts = append(facts, "down")
	}
	return a.name + " (" + strings.Join(facts, ", ") + ")"
}

// Variables steer the libraries that choose an interface by themselves.
func (e Endpoint) Variables(framework string) map[string]string {
	if e.Interface == "" {
		return nil
	}
	// Without the equals sign, NCCL takes a name for a prefix.
	variables := map[string]string{
		"NCCL_SOCKET_IFNAME": "=" + e.Interface, "GLOO_SOCKET_IFNAME": e.Interface, "TP_SOCKET_IFNAME": e.Interface,
	}
	if framework == jobspec.MXNet {
		variables["DMLC_INTERFACE"] = e.Interface
	}
	return variables
}
