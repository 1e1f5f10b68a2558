package credentials

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

const lookupTimeout = 10 * time.Second

// Services returns the names that a token for the daemon at host:port may bear. Hadoop would give it
// the first.
func Services(conf hadoopconf.Conf, address string) []string {
	host, port, _ := net.SplitHostPort(address)
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // dialling will report the failure
	// Java prefers IPv4.
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return a.Unmap().BitLen() - b.Unmap().BitLen() })
	var byAddress []string
	for _, ip := range addresses {
		byAddress = append(byAddress, ip.Unmap().String()+":"+port)
	}
	byName := []string{strings.ToLower(host) + ":" + port}
	if strings.EqualFold(conf.Get("hadoop.security.token.service.use_ip"), "false") {
		return append(byName, byAddress...)
	}
	return append(byAddress, byName...)
}
