package kerberos

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// writeFiles takes names and contents in turn, in which @ is the folder that it returns.
func writeFiles(t *testing.T, files ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(folder, files[i])
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(strings.ReplaceAll(files[i+1], "@", folder)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func load(folder string) (Config, error) {
	return LoadConfig(func(string) string { return folder + "/absent:" + folder + "/krb5.conf" })
}

func TestADistributionsConfiguration(t *testing.T) {
	config, err := load(writeFiles(t,
		"krb5.conf", `# A comment
includedir @/parts/
[logging]
    default = FILE:/var/log/krb5libs.log
[libdefaults]
    default_realm = LATER.TEST
    dns_canonicalize_hostname = fallback
    dns_lookup_kdc = no
;   default_realm = COMMENT.TEST
[realms]
    A.TEST = {
        kdc = one.a.test
        auth_to_local_names = {
            kdc = nobody
        }
        kdc = tcp/two.a.test:750
        kdc = [::1]
    }
include @/domains
`,
		"parts/site.conf", "[libdefaults]\r\n\tdefault_realm = \"A.TEST\"\r\n",
		"parts/a.rpmsave", "[libdefaults]\ndefault_realm = OLD.TEST\n",
		"domains", "[domain_realm]\n.b.test = B.TEST\nlone.b.test = C.TEST\n",
	))
	if err != nil {
		t.Fatal(err)
	}
	library := config.forLibrary()
	if defaults := library.LibDefaults; defaults.DefaultRealm != "A.TEST" || defaults.DNSLookupKDC {
		t.Errorf("the defaults are %+v", defaults)
	}
	if len(library.Realms) != 1 ||
		!cmp.Equal(library.Realms[0].KDC, []string{"one.a.test:88", "two.a.test:750", "[::1]:88"}) {
		t.Errorf("the realms are %+v", library.Realms)
	}
	login := newLogin(config, Principal{"alice", "HOME.TEST"}, nil)
	for host, want := range map[string]string{
		"X.y.b.test": "B.TEST", "lone.b.test": "C.TEST", "ab.test": "A.TEST", "": "A.TEST",
	} {
		if got := login.RealmOf(host); got != want {
			t.Errorf("%q is in %s, want %s", host, got, want)
		}
	}
}

func TestABrokenIncludeIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"include @/krb5.conf": "krb5.conf includes itself",
		"include @/missing":   "missing: no such file",
		"includedir @/gone":   "gone: no such file",
	} {
		if _, err := load(writeFiles(t, "krb5.conf", content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestTheNameOfACache(t *testing.T) {
	collection, uid := writeFiles(t, "primary", "tktABC\n"), strconv.Itoa(os.Getuid())
	for _, c := range []struct{ chosen, configured, want string }{
		{"", "", "/tmp/krb5cc_" + uid},
		{"", "FILE:/run/user/%{uid}/cc", "/run/user/" + uid + "/cc"},
		{"/a:b", "KCM:", "/a:b"},
		{"FILE:/a", "", "/a"},
		{"DIR::/a/tkt1", "", "/a/tkt1"},
		{"DIR:" + collection, "", collection + "/tktABC"},
		{"DIR:" + collection + "/new", "", collection + "/new/tkt"},
		{
			"KCM:", "", "a ticket cache of type KCM cannot be read; export KRB5CCNAME=FILE:/tmp/krb5cc_" + uid +
				" and run kinit",
		},
	} {
		got, err := cacheFile(Config{map[string][]string{"libdefaults/default_ccache_name": {c.configured}}}, c.chosen)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
