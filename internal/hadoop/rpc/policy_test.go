package rpc

import (
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

func TestAnyNameNodeIsAllowedUnlessAPatternIsSet(t *testing.T) {
	const key = "dfs.namenode.kerberos.principal"
	for _, conf := range []hadoopconf.Conf{{}, {key: "nn/_HOST@R"}, {key: "nn/_HOST@R", key + ".pattern": ""}} {
		_, isStrict := conf[key+".pattern"]
		_, err := PolicyOf(conf, key).verifyServer(t.Context(), &kerberos.Login{}, "127.0.0.1:8020", "router",
			"localhost")
		if (err != nil) != isStrict {
			t.Errorf("%v: %v", conf, err)
		}
	}
}

func TestAServerMustOfferTheConfiguredPrincipal(t *testing.T) {
	login := &kerberos.Login{Principal: kerberos.Principal{Name: "alice", Realm: "HOME"}}
	for _, c := range []struct{ principal, pattern, offered, want string }{
		{"nn/_HOST@R", "", "nn/127.0.0.1", "nn/127.0.0.1@R"},
		{"nn/_HOST@R", "", "nn/localhost", "nn/localhost@R"},
		{"nn/vip", "", "nn/vip", "nn/vip@HOME"},
		{"nn/_HOST@R", "", "nn/other", "but key is nn/_HOST@R; mend that key, or allow it with key.pattern"},
		{"nn/_HOST@R", "", "dn/localhost", "but key is nn/_HOST@R; mend that key, or allow it with key.pattern"},
		{"", "", "nn/localhost", "copy it from the cluster's configuration"},
		{"nn/_HOST@R", "*", "hdfs/other", "hdfs/other@R"},
		{"nn/_HOST@R", "{nn,hdfs}/node-[0-9]@OTHER", "hdfs/node-3", "hdfs/node-3@OTHER"},
		{"nn/_HOST@R", "nn/node-[!0-9]@R", "nn/node-3", "does not allow"},
		{"nn/_HOST@R", "nn/a.b@R", "nn/axb", "does not allow"},
		{"nn/_HOST@R", "{nn", "nn/localhost", "does not allow"},
	} {
		service, host, _ := strings.Cut(c.offered, "/")
		policy := PolicyOf(hadoopconf.Conf{"key": c.principal, "key.pattern": c.pattern}, "key")
		server, err := policy.verifyServer(t.Context(), login, "127.0.0.1:8020", service, host)
		got := server.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
