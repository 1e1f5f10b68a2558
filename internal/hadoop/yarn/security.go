package yarn

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
)

const principalKey = keyPrefix + "principal"

func loginAs(conf hadoopconf.Conf, user identity.User, addresses []string) rpc.Login {
	login := rpc.LoginAs(user, credentials.KindRM, func() (services []string) {
		for _, address := range addresses {
			services = append(services, credentials.Services(conf, address)...)
		}
		return services
	})
	if user.Proof != nil {
		login.Unproven = errors.New("the token file has no " + credentials.KindRM +
			" for this cluster; add one, or run kinit as its owner")
	}
	return login
}

// Renewer returns the ResourceManager's principal, which a token must name for it to renew it.
func (c *Client) Renewer(ctx context.Context) (string, error) {
	if c.principal == "" {
		return "", errors.New(principalKey +
			" is not set, and a job's tokens must name it as their renewer; copy it from the cluster's yarn-site.xml")
	}
	if !strings.Contains(c.principal, "/_HOST") {
		return c.principal, nil
	}
	// The NameNode keeps only the short name, which all of a cluster's ResourceManagers share.
	host, _, _ := net.SplitHostPort(c.addresses[0])
	if net.ParseIP(host) != nil {
		// If the address has no name, Hadoop too uses the address.
		if names, _ := net.DefaultResolver.LookupAddr(ctx, host); len(names) > 0 {
			host = strings.TrimSuffix(names[0], ".")
		}
	}
	return strings.Replace(c.principal, "/_HOST", "/"+strings.ToLower(host), 1), nil
}
