package web

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// The proxy runs by itself, or in whichever ResourceManager is active.
var proxyKey = regexp.MustCompile(
	`^yarn\.(web-proxy\.address|resourcemanager\.(hostname|address|webapp\.address|webapp\.https\.address))(\.|$)`)

func proxyHosts(hadoop hadoopconf.Conf) (hosts []string) {
	for key := range hadoop {
		if !proxyKey.MatchString(key) {
			continue
		}
		host, _, err := net.SplitHostPort(hadoop.Get(key))
		if err != nil {
			host = strings.Trim(hadoop.Get(key), "[]")
		}
		hosts = append(hosts, host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// isFrom says whether a request comes from one of the hosts. It looks them up each time, since their addresses may
// change during a job.
func isFrom(call *http.Request, hosts []string) bool {
	caller, err := netip.ParseAddrPort(call.RemoteAddr)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(call.Context(), lookUpTimeout)
	defer cancel()
	return slices.ContainsFunc(hosts, func(host string) bool {
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a host that is not known admits nobody
		return slices.ContainsFunc(addresses, func(address netip.Addr) bool {
			return address.Unmap() == caller.Addr().Unmap() ||
				address.Unmap().IsUnspecified() && caller.Addr().IsLoopback()
		})
	})
}
