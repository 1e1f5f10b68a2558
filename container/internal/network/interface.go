package network

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// An adapter is one of the node's network interfaces.
type adapter struct {
	name         string
	up, loopback bool
	addresses    []netip.Addr
}

// An endpoint is where a task's peers reach it. It is zero if they go by the node's name.
type endpoint struct {
	adapter string
	address netip.Addr
}

// findEndpoint leaves TensorBoard, and a task without peers, where a browser finds them.
func (r *runner) findEndpoint() (endpoint, error) {
	wanted := r.manifest.Spec.Interfaces
	if len(wanted) == 0 || r.manifest.Local || r.Task.Type == jobspec.TensorBoard || r.Task.Type == jobspec.Solo {
		return endpoint{}, nil
	}
	adapters, err := listAdapters()
	if err != nil {
		return endpoint{}, fmt.Errorf("cannot list the node's network interfaces: %w", err)
	}
	return chooseEndpoint(wanted, adapters)
}

func listAdapters() (adapters []adapter, _ error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, each := range interfaces {
		addresses, err := each.Addrs()
		if err != nil {
			return nil, err
		}
		const working = net.FlagUp | net.FlagRunning
		found := adapter{name: each.Name, up: each.Flags&working == working, loopback: each.Flags&net.FlagLoopback != 0}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				found.addresses = append(found.addresses, prefix.Addr())
			}
		}
		adapters = append(adapters, found)
	}
	return adapters, nil
}

// chooseEndpoint takes the first of wanted that matches. It goes on by family and name, and not by
// the kernel's order, so that like nodes choose alike.
func chooseEndpoint(wanted []string, adapters []adapter) (endpoint, error) {
	adapters = slices.SortedFunc(slices.Values(adapters), func(a, b adapter) int {
		return strings.Compare(a.name, b.name)
	})
	for _, choice := range wanted {
		for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
			for _, each := range adapters {
				for _, address := range each.addresses {
					if family(address) && each.offers(choice, address) {
						return endpoint{each.name, address}, nil
					}
				}
			}
		}
	}
	var present []string
	for _, each := range adapters {
		present = append(present, each.String())
	}
	return endpoint{},
		fmt.Errorf("treadle.network.interface is %s, which matches no interface of this node that is up and has a usable address; it has %s. "+
			"List a choice for each kind of node, or keep the job off this one with a node label",
			strings.Join(wanted, ","), strings.Join(present, ", "))
}

func (a adapter) offers(choice string, address netip.Addr) bool {
	// Such an address needs a zone, which means nothing on another node.
	if !a.up || address.Is6() && address.IsLinkLocalUnicast() {
		return false
	}
	if network, err := netip.ParsePrefix(choice); err == nil {
		return network.Contains(address) && (!a.loopback || network.Addr().IsLoopback())
	}
	matches, _ := path.Match(choice, a.name) // the client has checked the pattern
	return choice == a.name || matches && !a.loopback
}

func (a adapter) String() string {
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

// variables steer the libraries that choose an interface by themselves.
func (e endpoint) variables(framework string) map[string]string {
	if e.adapter == "" {
		return nil
	}
	// Without the sign, NCCL takes a name for a prefix.
	variables := map[string]string{
		"NCCL_SOCKET_IFNAME": "=" + e.adapter, "GLOO_SOCKET_IFNAME": e.adapter, "TP_SOCKET_IFNAME": e.adapter,
	}
	if framework == jobspec.MXNet {
		variables["DMLC_INTERFACE"] = e.adapter
	}
	return variables
}
