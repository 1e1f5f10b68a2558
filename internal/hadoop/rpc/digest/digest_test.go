package digest

import (
	"maps"
	"strings"
	"testing"
)

// The IMAP example in section 4 of RFC 2831.
var chris = Login{
	Username:    "chris",
	Password:    "secret",
	URI:         "imap/elwood.innosoft.com",
	ClientNonce: "OA6MHXh6VqTrRk",
	Choose:      Choice{}.Choose,
}

func TestRFC2831Example(t *testing.T) {
	answer, err := chris.Answer(
		[]byte(`realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`))
	if err != nil {
		t.Fatal(err)
	}
	want := `charset=utf-8,username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,` +
		`cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",response=d388dad90d4bbd760a152321f2143af7,qop=auth`
	if got := string(answer.Response); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if err := answer.Verify([]byte("rspauth=ea40f60335c427b5527b84dbabcdfffd")); err != nil {
		t.Error(err)
	}
	for _, forged := range []string{"", "rspauth=", "rspauth=d388dad90d4bbd760a152321f2143af7"} {
		if answer.Verify([]byte(forged)) == nil {
			t.Errorf("%q was accepted as the server's proof", forged)
		}
	}
}

func TestProtectionIsNeverWeakerThanConfigured(t *testing.T) {
	for _, c := range []struct{ configured, offered, want string }{
		{"", "auth-conf, auth", "qop=auth"},
		{"", "auth-conf,auth-int", "qop=auth-int"},
		{"PRIVACY authentication", "auth,auth-conf", `qop=auth-conf,cipher="rc4"`},
		{"privacy authentication", "auth,auth-int", "qop=auth"},
		{"integrity", "auth,auth-conf", `qop=auth-conf,cipher="rc4"`},
		{
			"integrity", "auth",
			"key asks for integrity, but the server offers only [authentication]; give it the cluster's value",
		},
		{"privacy", "auth,auth-int", "only [authentication integrity]; give it the cluster's value"},
		{"secrecy", "auth", "it takes authentication, integrity or privacy"},
	} {
		login := chris
		login.Choose = Choice{"key", strings.Fields(c.configured)}.Choose
		answer, err := login.Answer([]byte(`nonce="n",algorithm=md5-sess,cipher="des,rc4,rc4-40",qop="` + c.offered +
			`"`))
		got := string(answer.Response)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	if _, err := chris.Answer([]byte(`nonce="n",algorithm=md5-sess,cipher="des,rc4-40",qop="auth-conf"`)); err == nil {
		t.Error("a weak cipher was accepted")
	}
}

func TestMalformedChallenges(t *testing.T) {
	for _, challenge := range []string{
		"", "algorithm=md5-sess", `nonce="n"`, `algorithm=md5-sess,nonce="n`, `algorithm=md5-sess,nonce="n"x`,
	} {
		if _, err := chris.Answer([]byte(challenge)); err == nil {
			t.Errorf("%q was answered", challenge)
		}
	}
}

func TestQuotingRoundTrips(t *testing.T) {
	const awkward = `a,"b"=\c`
	got, err := parseDirectives(" A = " + quote(awkward) + " ,, b=c")
	if want := map[string]string{"a": awkward, "b": "c"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
