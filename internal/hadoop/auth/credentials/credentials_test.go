package credentials

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	hdfsIdentifier = "\x00\x05alice\x04yarn\x05oozie\x00\x00\x00\x00"
	rmIdentifier   = "\x0a\x03bob\x12\x04yarn\x1a\x03hue \x80\xd0\x95\xff\xbc1"
)

// What Hadoop 3.3.6's Credentials class writes for sample().
var (
	longSecret = strings.Repeat("k", 300)
	version0   = "HDTS\x00\x02" +
		"\x04hdfs\x16" + hdfsIdentifier + "\x03pw1\x15HDFS_DELEGATION_TOKEN\x0cha-hdfs:prod" +
		"\x02rm\x17" + rmIdentifier + "\x03pw2\x13RM_DELEGATION_TOKEN\x0e127.0.0.1:8032" +
		"\x01\x03key\x8e\x01," + longSecret
	version1 = "HDTS\x01\xce\x03" +
		"\x0aJ\x0a\x04hdfs\x12B\x0a\x16" + hdfsIdentifier +
		"\x12\x03pw1\x1a\x15HDFS_DELEGATION_TOKEN\x22\x0cha-hdfs:prod" +
		"\x0aI\x0a\x02rm\x12C\x0a\x17" + rmIdentifier + "\x12\x03pw2\x1a\x13RM_DELEGATION_TOKEN\x22\x0e127.0.0.1:8032" +
		"\x12\xb4\x02\x0a\x03key\x1a\xac\x02" + longSecret
)

func sample() *Credentials {
	return &Credentials{
		Tokens: map[string]Token{
			"hdfs": {[]byte(hdfsIdentifier), []byte("pw1"), "HDFS_DELEGATION_TOKEN", "ha-hdfs:prod"},
			"rm":   {[]byte(rmIdentifier), []byte("pw2"), "RM_DELEGATION_TOKEN", "127.0.0.1:8032"},
		},
		Secrets: map[string][]byte{"key": []byte(longSecret)},
	}
}

func TestParseReadsWhatHadoopWrites(t *testing.T) {
	for version, file := range []string{version0, version1} {
		got, err := Parse([]byte(file))
		if err != nil {
			t.Fatalf("version %d: %v", version, err)
		}
		if diff := cmp.Diff(sample(), got); diff != "" {
			t.Errorf("version %d (-want +got):\n%s", version, diff)
		}
	}
}

func TestMarshalWritesWhatHadoopWrites(t *testing.T) {
	if got := string(sample().Marshal()); got != version0 {
		t.Errorf("got  %q\nwant %q", got, version0)
	}
}

func TestLengthsAtEachEncodingBoundary(t *testing.T) {
	for _, size := range []int{0, 127, 128, 255, 256, 65535, 65536} {
		got, err := Parse(Credentials{Secrets: map[string][]byte{"s": make([]byte, size)}}.Marshal())
		if err != nil || len(got.Secrets) != 1 || len(got.Secrets["s"]) != size {
			t.Errorf("a secret of %d bytes came back as %v, %v", size, got, err)
		}
	}
}

func TestParseRefusesDamage(t *testing.T) {
	damaged := []string{
		"PK\x03\x04\x00", "HDTS\x02\x00\x00", "HDTS\x00\xff\x00", "HDTS\x00\x8c\x7f\xff\xff\xff",
		"HDTS\x01\x03\x0a\x01\xff",
	}
	for _, file := range []string{version0, version1} {
		for end := range len(file) {
			damaged = append(damaged, file[:end])
		}
	}
	for _, file := range damaged {
		if _, err := Parse([]byte(file)); err == nil {
			t.Errorf("%q was accepted", file)
		}
	}
}

func TestOwner(t *testing.T) {
	c := sample()
	for _, want := range []struct{ owner, realUser, thenDrop string }{
		{"alice", "oozie", "hdfs"}, {"bob", "hue", "rm"}, {},
	} {
		owner, realUser, err := c.Owner()
		if owner != want.owner || realUser != want.realUser || err != nil {
			t.Errorf("Owner() = %q, %q, %v; want %q, %q", owner, realUser, err, want.owner, want.realUser)
		}
		delete(c.Tokens, want.thenDrop)
	}
	c.Tokens["cut"] = Token{Kind: "HDFS_DELEGATION_TOKEN", Identifier: []byte(hdfsIdentifier[:9])}
	if _, _, err := c.Owner(); err == nil {
		t.Error("a truncated identifier was accepted")
	}
}

func TestForWorkers(t *testing.T) {
	master := sample()
	master.Tokens[""] = Token{Kind: KindAMRM}
	master.Secrets["yarn.application.am.keystore"] = []byte("private")
	master.Secrets[KeytabSecret] = []byte("private")
	want := sample()
	delete(want.Tokens, "rm")
	if diff := cmp.Diff(want, master.ForWorkers()); diff != "" {
		t.Errorf("ForWorkers (-want +got):\n%s", diff)
	}
	if _, ok := master.OfKind(KindAMRM); !ok {
		t.Error("the master lost its own token")
	}
}

func TestTheNewestTokenWins(t *testing.T) {
	token := func(service string, issued int) Token {
		identifier := appendLength(appendLength(appendFields([]byte{0}, []byte("alice"), nil, nil), issued),
			issued+1000)
		return Token{Identifier: identifier, Kind: KindHDFS, Service: service}
	}
	older, newer := token("host:1", 1_700_000_000_000), token("host:1", 1_700_000_000_001)
	if issued, end := older.Life(); issued.UnixMilli() != 1_700_000_000_000 || end.UnixMilli() != 1_700_000_001_000 {
		t.Errorf("it lives from %v to %v", issued, end)
	}
	holding := func(alias string, token Token) Credentials {
		return Credentials{Tokens: map[string]Token{alias: token}}
	}
	for _, both := range []Credentials{
		holding("a", older).With(holding("a", newer)), holding("a", newer).With(holding("a", older)),
		holding("a", newer).With(holding("b", older)).With(holding("c", token("other:1", 1_800_000_000_000))),
	} {
		if got, _ := both.Find(KindHDFS, []string{"10.0.0.1:1", "host:1"}); !cmp.Equal(got, newer) {
			t.Errorf("%v gave the wrong token", both)
		}
	}
}

func TestPrintingHidesSecrets(t *testing.T) {
	want := `tokens map[hdfs:HDFS_DELEGATION_TOKEN for "ha-hdfs:prod" rm:RM_DELEGATION_TOKEN for "127.0.0.1:8032"], secrets ["key"]`
	if got := fmt.Sprintf("%+v", sample()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
