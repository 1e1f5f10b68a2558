// Package redact masks secrets in what is shown to others or stored for long.
//
// It goes by names and by well-known patterns, so a secret that has neither gets through, unless its
// value is known from elsewhere. Start reading at [Text].
package redact

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Mask stands in a secret's place.
const Mask = "(hidden)"

// minSecretLength is the length below which a value is not masked, since it would be found everywhere.
const minSecretLength = 6

// A secret word must end its name, or tokenizer=bert and max_tokens=8 would be lost.
const secretName = `(?:[\w.-]*(?:passw(?:or)?d|passphrase|secrets?|token|credentials?|signature|authorization|cookie|` +
	`(?:api|access|secret|private|session|encryption|account|auth|licen[cs]e|signing)[._-]?key(?:[._-]?id)?)|` +
	`(?:[\w.-]*[._-])?(?:pass|sig|auth)|[\w.-]*\w[._-](?:pwd|key))`

const value = `(?:\(hidden\)|"(?:[^"\\\n]|\\.)+"|'[^'\n]+'|(?:(?:Bearer|Basic|Negotiate) +)?[^\s"'&]+)`

var (
	secretKey    = regexp.MustCompile(`(?i)^` + secretName + `$`)
	variablesKey = regexp.MustCompile(`(?i)[._-]envs?$`) // mistyped keys too, whose values are as secret
	vagueName    = regexp.MustCompile(`(?i)[._-]key$|auth$`)
	clearKeyName = regexp.MustCompile(`(?i)(?:api|access|secret|private)[._-]?key$`)
	looksRandom  = regexp.MustCompile(`\d.*\d|.{16}`)

	// Each pattern matches a secret between its two groups, which are kept.
	patterns = []*regexp.Regexp{
		regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(-----END [A-Z ]*PRIVATE KEY-----|$)`),
		regexp.MustCompile(`(://[^\s/:@]*:)(?:\d*[^\s\d/]\S*|\d+)(@)`), // a URL's password, but not its port or path
		regexp.MustCompile(`(?i)(\b` + secretName + `["']?(?:=| = |: ?))` + value + `()`),
		regexp.MustCompile(`(?i)((?:^|\s)--?` + secretName + ` +)(?:"[^"\n]+"|'[^'\n]+'|-?[^\s-]\S*)()`),
		// This is how Python prints a list of arguments.
		regexp.MustCompile(`(?i)(["']--?` + secretName + `["'], ?["'])[^"'\n]+(["'])`),
		regexp.MustCompile(`(?i)(<name>` + secretName + `</name>\s*<value>)[^<]+(</value>)`),
		regexp.MustCompile(`(\bBearer )[\w.~+/=-]{8,}()`),
		regexp.MustCompile(`()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|` +
			`AIza[\w-]{35}|ya29\.[\w.-]{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)()`),
	}
)

// Text masks the secrets in a log, a command or a URL.
func Text(text string) string {
	for _, pattern := range patterns {
		text = pattern.ReplaceAllString(text, "${1}"+Mask+"${2}")
	}
	return text
}

// Find returns the values that are surely secrets, among variables and in commands. Masking those wherever they occur
// does no harm. Masking a path would, and so would masking the word in sort_key=time.
func Find(variables map[string]string, commands ...string) (secrets []string) {
	take := func(name, value string) {
		isVague := vagueName.MatchString(name) && !clearKeyName.MatchString(name) && !looksRandom.MatchString(value)
		if len(value) >= minSecretLength && !isVague && !strings.ContainsAny(value[:1], "/$") {
			secrets = append(secrets, value)
		}
	}
	texts := slices.Clone(commands)
	for name, value := range variables {
		texts = append(texts, value)
		if secretKey.MatchString(name) {
			take(name, value)
		}
	}
	for _, text := range texts {
		for _, pattern := range patterns {
			for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
				take(strings.TrimRight(text[at[2]:at[3]], `=: "'`), strings.Trim(text[at[3]:at[4]], `"'`))
			}
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// Settings returns a copy of a configuration that has the names of variables but not their values,
// and no secrets, not even where one key's value is repeated in another's.
// A value may have commas, so a name is shown only if it is among the variables that are known.
func Settings(settings map[string]string, variables ...map[string]string) map[string]string {
	known, shown := Secrets(settings), make(map[string]string, len(settings))
	for key, value := range settings {
		switch {
		case value == "":
			shown[key] = ""
		case secretKey.MatchString(key):
			shown[key] = Mask
		case variablesKey.MatchString(key):
			var named []string
			for item := range strings.SplitSeq(value, ",") {
				name, rest, _ := strings.Cut(strings.TrimSpace(item), "=")
				if rest == Mask || slices.ContainsFunc(variables, func(known map[string]string) bool {
					_, has := known[name]
					return has
				}) {
					named = append(named, name+"="+Mask)
				}
			}
			shown[key] = cmp.Or(strings.Join(named, ","), Mask)
		default:
			shown[key] = Text(known.Replace(value))
		}
	}
	return shown
}

// Secrets masks the values of those keys or variables that are named like secrets, wherever they occur.
func Secrets(named ...map[string]string) *strings.Replacer {
	found := map[string]bool{}
	for _, values := range named {
		for name, value := range values {
			if secretKey.MatchString(name) {
				found[value] = true
			}
		}
	}
	return Values(slices.Collect(maps.Keys(found))...)
}

// Values masks the given texts, unless they are short.
func Values(secrets ...string) *strings.Replacer {
	var pairs []string
	// The longest goes first, in case another is its beginning.
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= minSecretLength {
			pairs = append(pairs, secret, Mask)
		}
	}
	return strings.NewReplacer(pairs...)
}
