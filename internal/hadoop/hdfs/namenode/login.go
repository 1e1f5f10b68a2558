package namenode

import (
	"fmt"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
)

// ServiceOf says how a user reaches the NameNodes behind the authority of an hdfs:// URL.
func ServiceOf(conf hadoopconf.Conf, authority string, user identity.User) rpc.Service {
	return rpc.Service{
		Addresses: conf.NameNodes(authority),
		Policy:    rpc.PolicyOf(conf, "dfs.namenode.kerberos.principal"),
		Login: func() rpc.Login {
			login := rpc.LoginAs(user, credentials.KindHDFS, func() []string { return TokenServices(conf, authority) })
			if user.Proof != nil {
				login.Unproven = fmt.Errorf("there is no delegation token for hdfs://%s; "+
					"name it in tony.other.namenodes when you submit the job", authority)
			}
			return login
		},
	}
}

// TokenServices returns the names that a token for an authority may bear. Hadoop would give it the first.
func TokenServices(conf hadoopconf.Conf, authority string) []string {
	if authority == "" {
		authority, _, _ = strings.Cut(strings.TrimPrefix(conf.DefaultFS(), "hdfs://"), "/")
	}
	if name, _, _ := strings.Cut(authority, ":"); conf.Get("dfs.ha.namenodes."+name) != "" {
		return []string{"ha-hdfs:" + name}
	}
	return credentials.Services(conf, conf.NameNodes(authority)[0])
}
