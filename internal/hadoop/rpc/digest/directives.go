package digest

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	directive   = regexp.MustCompile(`(?s)^([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^",\s]*))\s*(?:,|$)`)
	escapedChar = regexp.MustCompile(`(?s)\\(.)`)
	escaper     = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// parseDirectives reads a list of the form name=token,name="quoted, with \" escapes".
func parseDirectives(list string) (map[string]string, error) {
	directives := map[string]string{}
	for {
		list = strings.TrimLeft(list, ", \t\r\n")
		if list == "" {
			return directives, nil
		}
		match := directive.FindStringSubmatch(list)
		if match == nil {
			return nil, fmt.Errorf("malformed DIGEST-MD5 message at %.40q", list)
		}
		name, quoted, bare := match[1], match[2], match[3]
		directives[strings.ToLower(name)] = escapedChar.ReplaceAllString(quoted, "$1") + bare
		list = list[len(match[0]):]
	}
}

func quote(value string) string {
	return `"` + escaper.Replace(value) + `"`
}
