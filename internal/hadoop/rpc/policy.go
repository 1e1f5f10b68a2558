package rpc

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
)

const (
	protectionKey = "hadoop.rpc.protection"
	fallbackKey   = "ipc.client.fallback-to-simple-auth-allowed"
	hostWildcard  = "_HOST"
)

// Policy is what a client demands of a server. The zero Policy demands nothing.
type Policy struct {
	protection    digest.Choice
	refusesSimple bool
	// The server's principal must match pattern, or without one be principal.
	principalKey, principal, pattern string
}

// PolicyOf reads the policy from Hadoop's configuration. PrincipalKey names the server's principal,
// and is empty for a service that takes only tokens.
func PolicyOf(conf hadoopconf.Conf, principalKey string) Policy {
	pattern, isSet := conf[principalKey+".pattern"]
	if !isSet && principalKey == "dfs.namenode.kerberos.principal" {
		pattern = "*" // Hadoop's default, for routers and other clusters
	}
	return Policy{
		protection:    digest.Choice{Key: protectionKey, Names: conf.List(protectionKey)},
		refusesSimple: conf.UsesKerberos() && !strings.EqualFold(conf.Get(fallbackKey), "true"),
		principalKey:  principalKey, principal: conf.Get(principalKey), pattern: strings.TrimSpace(pattern),
	}
}

// verifyServer checks the principal that the server at an address offers against the policy, and returns it.
// Without the check, any holder of a service's key could pose as the server.
func (p Policy) verifyServer(
	ctx context.Context, login *kerberos.Login, address, service, host string,
) (kerberos.Principal, error) {
	expected := kerberos.ParsePrincipal(p.principal)
	offered := kerberos.Principal{Name: service + "/" + host, Realm: cmp.Or(expected.Realm, login.RealmOf(host))}
	dialled, _, _ := net.SplitHostPort(address)
	switch {
	case p.pattern != "":
		offered.Realm = cmp.Or(literalRealm(p.pattern), login.MappedRealm(host), offered.Realm)
		if !matchesGlob(p.pattern, offered.String()) {
			return offered, fmt.Errorf("%s says that it is %s, which %s.pattern (%s) does not allow",
				address, offered, p.principalKey, p.pattern)
		}
	case p.principal == "":
		return offered, fmt.Errorf("%s is not set, so Treadle cannot tell whether %s is rightly %s; "+
			"copy it from the cluster's configuration", p.principalKey, address, offered)
	case offered.Name != expected.Name && (expected.Name != service+"/"+hostWildcard || !isNameOf(ctx, host, dialled)):
		return offered, fmt.Errorf("%s says that it is %s, but %s is %s; mend that key, or allow it with %[3]s.pattern",
			address, offered, p.principalKey, p.principal)
	}
	return offered, nil
}

// literalRealm is empty unless a pattern allows only one realm.
func literalRealm(pattern string) string {
	if realm := kerberos.ParsePrincipal(pattern).Realm; !strings.ContainsAny(realm, "*?[]{}") {
		return realm
	}
	return ""
}

// matchesGlob follows Hadoop's GlobPattern, in which * also matches a slash.
func matchesGlob(pattern, text string) bool {
	expression := strings.NewReplacer(`\*`, ".*", `\?`, ".", `\{`, "(?:", `\}`, ")", ",", "|", `\[!`, "[^", `\[`, "[",
		`\]`, "]").Replace(regexp.QuoteMeta(pattern))
	matches, _ := regexp.MatchString("^(?:"+expression+")$", text) // a malformed pattern allows nobody
	return matches
}

// isNameOf says whether name is the host's own, or its canonical one, which Hadoop puts for _HOST.
func isNameOf(ctx context.Context, name, host string) bool {
	if strings.EqualFold(name, host) {
		return true
	}
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host) // a host that is unknown has no other names
	return slices.ContainsFunc(addresses, func(address string) bool {
		names, _ := net.DefaultResolver.LookupAddr(ctx, address) // likewise
		return slices.ContainsFunc(names, func(known string) bool {
			return strings.EqualFold(strings.TrimSuffix(known, "."), name)
		})
	})
}
