package storage

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
)

// maxNodeNames bounds what a node with an interface for each of its containers sends to the master.
const maxNodeNames = 32

// NodeNames returns this node's names and then its addresses, in lower case. The first tells it from other nodes. The
// caller must not change them.
var NodeNames = sync.OnceValue(func() (names []string) {
	own, _ := os.Hostname() // it cannot fail on Linux
	// A container in Docker has a name of its own, and the NodeManager's is that of its node.
	for _, name := range []string{strings.ToLower(os.Getenv("NM_HOST")), strings.ToLower(own)} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	addresses, _ := net.InterfaceAddrs() // without them the names must do
	for _, each := range addresses {
		if network, isIP := each.(*net.IPNet); isIP && network.IP.IsGlobalUnicast() && len(names) < maxNodeNames {
			names = append(names, network.IP.String())
		}
	}
	return names
})

// IsThisNode says that a server with this name and address runs on this node.
func IsThisNode(host, ip string) bool {
	address, err := netip.ParseAddr(ip)
	return err == nil && address.IsLoopback() ||
		slices.ContainsFunc(NodeNames(), func(name string) bool { return name == ip || strings.EqualFold(name, host) })
}
