package kerberos

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

var someConfig = Config{
	map[string][]string{"libdefaults/default_realm": {"A.TEST"}, "libdefaults/dns_lookup_kdc": {"false"}},
}

func sharedKeytab(t *testing.T) (content []byte, keys map[string][]byte) {
	t.Helper()
	table, keys := keytab.New(), map[string][]byte{}
	for i, name := range []string{"alice", "etl/host"} {
		err := table.AddEntry(name, "A.TEST", "password of "+name, time.Unix(1, 0), 1, etypeID.AES256_CTS_HMAC_SHA1_96)
		if err != nil {
			t.Fatal(err)
		}
		keys[name] = table.Entries[i].Key.KeyValue
	}
	content, err := table.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return content, keys
}

func fromKeytab(t *testing.T, config Config, principal string, content []byte) (*Login, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "keytab")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return FromKeytab(config, principal, file)
}

func TestAnExportHasOnlyItsOwnKeys(t *testing.T) {
	content, keys := sharedKeytab(t)
	login, err := fromKeytab(t, someConfig, "etl/host", content)
	if err != nil {
		t.Fatal(err)
	}
	var exported export
	if err := json.Unmarshal(login.Export(), &exported); err != nil {
		t.Fatal(err)
	}
	if !bytes.Contains(exported.Keytab, keys["etl/host"]) || bytes.Contains(exported.Keytab, keys["alice"]) {
		t.Error("the export has the wrong keys")
	}
	imported, err := Import(login.Export())
	if err != nil || imported.Principal.String() != "etl/host@A.TEST" || imported.config.DefaultRealm() != "A.TEST" {
		t.Errorf("got %+v, %v", imported, err)
	}
	later := bytes.Replace(login.Export(), []byte(`"version":1`), []byte(`"version":2`), 1)
	if _, err := Import(later); err == nil || !strings.Contains(err.Error(), "another version") {
		t.Errorf("a later version gave %v", err)
	}
}

func TestAWrongKeytabIsNamedAndNotQuoted(t *testing.T) {
	content, _ := sharedKeytab(t)
	for _, c := range []struct {
		config    Config
		principal string
		content   []byte
		want      string
	}{
		{someConfig, "bob", content, "no key of bob@A.TEST; it has those of: alice@A.TEST, etl/host@A.TEST"},
		{someConfig, "alice@B.TEST", content, "no key of alice@B.TEST; it has those of: alice@A.TEST, etl/host@A.TEST"},
		{Config{}, "alice", content, "write the principal as alice@REALM"},
		{someConfig, "alice", content[:30], "this is not a keytab; make one with ktutil or kadmin's ktadd"},
		{someConfig, "alice", nil, "this is not a keytab; make one with ktutil or kadmin's ktadd"},
	} {
		if _, err := fromKeytab(t, c.config, c.principal, c.content); err == nil ||
			!strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
