package identity

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

type environment map[string]string

func (e environment) get(name string) string {
	if name == "KRB5_CONFIG" {
		return os.DevNull
	}
	return e[name]
}

var secure = hadoopconf.Conf{"hadoop.security.authentication": "Kerberos"}

func tempFile(t *testing.T, content []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func tokenFile(t *testing.T, kind, identifier string) string {
	tokens := map[string]credentials.Token{"alias": {Kind: kind, Identifier: []byte(identifier)}}
	return tempFile(t, credentials.Credentials{Tokens: tokens}.Marshal())
}

// ticketCache writes MIT's file format, version 3, with one ticket for carol/host@REALM.
func ticketCache(t *testing.T, expires time.Time) string {
	out := []byte{5, 3}
	numbers := func(values ...int) {
		for _, value := range values {
			out = binary.BigEndian.AppendUint32(out, uint32(value))
		}
	}
	principal := func(name, instance string) {
		numbers(1, 2) // name type, components
		for _, part := range []string{"REALM", name, instance} {
			numbers(len(part))
			out = append(out, part...)
		}
	}
	principal("carol", "host") // the cache's owner
	principal("carol", "host")
	principal("krbtgt", "REALM")
	numbers(0, 0)                         // key type, empty key
	numbers(0, 0, int(expires.Unix()), 0) // authenticated, starts, ends, renewable until
	out = append(out, 0)                  // not user-to-user
	numbers(0, 0, 0, 0, 0)                // flags, addresses, authorisation data, two tickets
	return tempFile(t, out)
}

func TestPrecedence(t *testing.T) {
	id, err := exec.CommandContext(t.Context(), "id", "-un").Output()
	if err != nil {
		t.Fatal(err)
	}
	account := strings.TrimSpace(string(id))
	ticket := ticketCache(t, time.Now().Add(time.Hour))
	delegation := tokenFile(t, "HDFS_DELEGATION_TOKEN", "\x00\x0balice@REALM\x04yarn\x05oozie")
	for name, c := range map[string]struct {
		conf hadoopconf.Conf
		env  environment
		want User
	}{
		"operating system": {nil, environment{"USER": "not-consulted"}, User{account, "", "operating system", nil}},
		"user name": {
			nil, environment{"HADOOP_USER_NAME": "bob", "KRB5CCNAME": ticket}, User{"bob", "", "HADOOP_USER_NAME", nil},
		},
		"proxy": {
			nil, environment{"HADOOP_USER_NAME": "bob", "HADOOP_PROXY_USER": "dan"},
			User{"dan", "bob", "HADOOP_PROXY_USER", nil},
		},
		"Kerberos": {
			secure, environment{"HADOOP_USER_NAME": "bob", "KRB5CCNAME": "FILE:" + ticket},
			User{"carol", "", "Kerberos ticket", nil},
		},
		"proxy and Kerberos": {
			secure, environment{"HADOOP_PROXY_USER": "dan", "KRB5CCNAME": ticket},
			User{"dan", "carol", "HADOOP_PROXY_USER", nil},
		},
		"token": {
			secure, environment{credentials.FileVariable: delegation, "HADOOP_PROXY_USER": "dan", "KRB5CCNAME": ticket},
			User{"alice", "oozie", "token file", nil},
		},
		"no delegation token": {
			nil, environment{
				credentials.FileVariable: tokenFile(t, credentials.KindAMRM, "x"), "HADOOP_USER_NAME": "bob",
			},
			User{"bob", "", "HADOOP_USER_NAME", nil},
		},
		"absent token file": {
			nil, environment{credentials.FileVariable: delegation + ".absent", "HADOOP_USER_NAME": "bob"},
			User{"bob", "", "HADOOP_USER_NAME", nil},
		},
	} {
		got, err := Resolve(c.conf, c.env.get)
		if (got.Proof != nil) != c.conf.UsesKerberos() {
			t.Errorf("%s: the proof is %v", name, got.Proof)
		}
		got.Proof = nil
		if got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for want, env := range map[string]environment{
		"no ticket cache at":      {"KRB5CCNAME": filepath.Join(t.TempDir(), "absent"), "HADOOP_USER_NAME": "bob"},
		"has expired; run kinit":  {"KRB5CCNAME": ticketCache(t, time.Now().Add(-time.Minute))},
		"it is damaged":           {"KRB5CCNAME": tempFile(t, nil)},
		"of type KEYRING":         {"KRB5CCNAME": "KEYRING:persistent:1000"},
		"not a Hadoop token file": {credentials.FileVariable: tempFile(t, []byte("text"))},
		"names no owner":          {credentials.FileVariable: tokenFile(t, "HDFS_DELEGATION_TOKEN", "")},
	} {
		if _, err := Resolve(secure, env.get); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error containing %q", err, want)
		}
	}
}

func TestAccountThatOnlyTheSystemKnows(t *testing.T) {
	const uid = 2123456789
	if _, err := accountName(uid); err == nil || !strings.Contains(err.Error(), "set HADOOP_USER_NAME") {
		t.Errorf("an unknown user id gave %v", err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "id"), []byte("#!/bin/sh\necho from-ldap\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	if name, err := accountName(uid); name != "from-ldap" || err != nil {
		t.Errorf("got %q, %v; want the name that id prints", name, err)
	}
}
