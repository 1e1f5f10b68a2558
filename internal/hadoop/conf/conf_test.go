package conf

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDefaultFS(t *testing.T) {
	for want, conf := range map[string]Conf{
		"file:///":       {},
		"hdfs://new":     {"fs.defaultFS": " hdfs://new\n"},
		"hdfs://bare:90": {"fs.defaultFS": "bare:90"},
	} {
		if got := conf.DefaultFS(); got != want {
			t.Errorf("DefaultFS of %v = %q, want %q", conf, got, want)
		}
	}
}

func TestBytes(t *testing.T) {
	for text, want := range map[string]int64{
		"": 0, "512": 512, "\t128M\n": 128 << 20, "1g": 1 << 30, "m": 0, "-1": 0, "9999999999t": 0,
	} {
		if got := (Conf{"size": text}).Bytes("size"); got != want {
			t.Errorf("%q is %d bytes, want %d", text, got, want)
		}
	}
}

func TestNameNodes(t *testing.T) {
	conf := Conf{
		"fs.defaultFS":                       "hdfs://prod/",
		"dfs.ha.namenodes.prod":              "a, b",
		"dfs.namenode.rpc-address.prod.a":    "one:9000",
		"dfs.namenode.rpc-address.prod.b":    "two",
		"dfs.namenode.rpc-address.federated": "hdfs://three:9000/",
	}
	for authority, want := range map[string][]string{
		"":          {"one:9000", "two:8020"},
		"prod":      {"one:9000", "two:8020"},
		"prod:8020": {"one:9000", "two:8020"},
		"federated": {"three:9000"},
		"host":      {"host:8020"},
		"host:1":    {"host:1"},
		"[::1]":     {"[::1]:8020"},
	} {
		if got := conf.NameNodes(authority); !slices.Equal(got, want) {
			t.Errorf("NameNodes(%q) = %q, want %q", authority, got, want)
		}
	}
	if got := (Conf{"fs.defaultFS": "s3a://bucket"}).NameNodes(""); got != nil {
		t.Errorf("a default file system that is not HDFS has NameNodes %q", got)
	}
}

func TestWithoutSecrets(t *testing.T) {
	want := Conf{
		"fs.defaultFS":                          "hdfs://prod",
		"dfs.block.access.token.enable":         "true",
		"fs.s3a.aws.credentials.provider":       "Provider",
		"hadoop.security.token.service.use_ip":  "false",
		"hadoop.security.sensitive-config-keys": "^site\\.pin$,\n (?<=java)only",
	}
	conf := want.WithoutSecrets()
	secrets := strings.Fields(`ssl.server.keystore.password ssl.server.keystore.keypassword ssl.keystore.pass
		fs.s3a.secret.key fs.s3a.bucket.b.secret.key fs.s3a.access.key fs.s3a.session.token fs.s3n.awsSecretAccessKey
		fs.s3a.encryption.key fs.gs.auth.service.account.private.key fs.gs.auth.client.secret
		fs.azure.account.key.a.blob.core.windows.net hadoop.zk.auth hadoop.tokens site.pin`)
	for _, key := range secrets {
		conf[key] = "secret"
	}
	if diff := cmp.Diff(want, conf.WithoutSecrets()); diff != "" {
		t.Errorf("WithoutSecrets (-want +got):\n%s", diff)
	}
	if len(conf) != len(want)+len(secrets) {
		t.Errorf("the original has %d keys, want %d", len(conf), len(want)+len(secrets))
	}
}

func TestSiteFiles(t *testing.T) {
	root := t.TempDir()
	file := func(name string) string { return writeFile(t, root, name, document()) }
	jarYARN, jarTony := file("jar/yarn-site.xml"), file("jar/tony.xml")
	core, hdfs, yarn := file("conf/core-site.xml"), file("conf/hdfs-site.xml"), file("yarn/yarn-site.xml")
	home := file("home/etc/hadoop/core-site.xml")
	for name, c := range map[string]struct {
		env  map[string]string
		want []string
	}{
		"classpath first": {
			map[string]string{
				"TREADLE_CLASSPATH_FILES": jarTony + ":" + jarYARN,
				"HADOOP_CONF_DIR":         filepath.Dir(core),
				"YARN_CONF_DIR":           filepath.Dir(yarn),
			},
			[]string{core, hdfs, jarYARN},
		},
		"two folders": {
			map[string]string{"HADOOP_CONF_DIR": filepath.Dir(core), "YARN_CONF_DIR": filepath.Dir(yarn)},
			[]string{core, hdfs, yarn},
		},
		"HADOOP_HOME": {
			map[string]string{"TREADLE_CLASSPATH_FILES": jarTony, "HADOOP_HOME": filepath.Join(root, "home")},
			[]string{home},
		},
		"clusters are not mixed": {
			map[string]string{"YARN_CONF_DIR": filepath.Dir(yarn), "HADOOP_HOME": filepath.Join(root, "home")},
			[]string{yarn},
		},
	} {
		if got := SiteFiles(func(key string) string { return c.env[key] }); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
