package identity

import (
	"strings"
	"testing"
)

func TestShortNames(t *testing.T) {
	const rules = `
		RULE:[2:$1@$0]([nd]n@A.TEST)s/.*/hdfs/
		RULE:[1:$1@$0](.*@CORP\.TEST)s/@.*///L
		RULE:[2:$2;$1](^admin;.*$)s/^admin;(.*)/$1_adm/
		RULE:[1:$1@$0](.*@DOTS.TEST)s/[.@]/_/g
		DEFAULT
		RULE:[1:$1](.*)s/^/guest-/`
	for principal, want := range map[string]string{
		"nn/host@A.TEST":   "hdfs",
		"xnn/host@A.TEST":  "xnn",
		"Alice@CORP.TEST":  "alice",
		"bob/admin@A.TEST": "bob_adm",
		"c.d@DOTS.TEST":    "c_d_DOTS_TEST",
		"erin@A.TEST":      "erin",
		"erin@B.TEST":      "guest-erin",
		"etl/host@B.TEST":  "etl",
		"erin":             "erin",
	} {
		if got, err := shortName(rules, "A.TEST", principal); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", principal, got, err, want)
		}
	}
}

func TestRulesThatCannotBeFollowedAreNamed(t *testing.T) {
	for rules, want := range map[string]string{
		"RULE:1:$1":               `has a malformed rule at "RULE:1:$1"`,
		"RULE:[1:$1]s/(?<=a)b/c/": "cannot follow the rule RULE:[1:$1]s/(?<=a)b/c/",
	} {
		if _, err := shortName(rules, "A.TEST", "ab@A.TEST"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
