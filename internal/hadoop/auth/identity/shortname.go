package identity

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
)

const rulesKey = "hadoop.security.auth_to_local"

var (
	// A rule is DEFAULT, or RULE:[components:format](filter)s/from/to/g/L with the last three parts optional.
	rule = regexp.MustCompile(
		`^\s*(?:DEFAULT|RULE:\[(\d+):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?)/?(L)?`)
	groupNumber = regexp.MustCompile(`\$(\d)`)
)

// shortName applies Hadoop's auth_to_local rules to a principal. If no rule matches, it returns the principal's
// first component rather than fail. The servers may have rules that a client lacks, and the servers' rules decide
// what the user can do.
func shortName(rules, defaultRealm, text string) (string, error) {
	principal := kerberos.ParsePrincipal(text)
	components := strings.Split(principal.Name, "/")
	for rules = strings.TrimSpace(rules); rules != "" && principal.Realm != ""; {
		parts := rule.FindStringSubmatch(rules)
		if parts == nil {
			return "", fmt.Errorf("%s has a malformed rule at %.40q", rulesKey, rules)
		}
		rules = rules[len(parts[0]):]
		if parts[1] == "" && principal.Realm == defaultRealm {
			break
		}
		if parts[1] != strconv.Itoa(len(components)) {
			continue
		}
		name, err := applyRule(parts, append([]string{principal.Realm}, components...))
		if err != nil {
			return "", fmt.Errorf(
				"%s: Treadle cannot follow the rule %s; write it without look-around or back-references: %w",
				rulesKey, strings.TrimSpace(parts[0]), err)
		}
		if name != "" {
			return name, nil
		}
	}
	return components[0], nil
}

// applyRule returns "" if the rule's filter does not match. $0 in its format is the realm.
func applyRule(parts, fields []string) (string, error) {
	format, filter, from, to := parts[2], parts[3], parts[4], parts[5]
	everywhere, lower := parts[6] != "", parts[7] != ""
	name := groupNumber.ReplaceAllStringFunc(format, func(reference string) string {
		if index := int(reference[1] - '0'); index < len(fields) {
			return fields[index]
		}
		return reference
	})
	if matches, err := regexp.MatchString("^(?:"+filter+")$", name); err != nil || filter != "" && !matches {
		return "", err
	}
	pattern, err := regexp.Compile(from)
	if err != nil {
		return "", err
	}
	to = groupNumber.ReplaceAllString(to, "$${$1}")
	if everywhere {
		name = pattern.ReplaceAllString(name, to)
	} else if first := pattern.FindStringSubmatchIndex(name); first != nil {
		name = name[:first[0]] + string(pattern.ExpandString(nil, to, name, first)) + name[first[1]:]
	}
	if lower {
		name = strings.ToLower(name)
	}
	return name, nil
}
