package hadoopconf

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
)

const (
	maxExpansionDepth = 20
	maxExpandedBytes  = 1 << 20
)

var variableReference = regexp.MustCompile(`\$\{[^}$ ]+\}`)

// Load reads configuration files in order. A later value replaces an earlier one unless that was
// marked final, and an empty value is no value. XInclude of local files is followed.
//
// Values may refer to ${another.key}, ${env.NAME}, ${env.NAME:-default}, ${env.NAME-default},
// ${user.name} and ${user.home}. A reference to something undefined stays as it is written.
func Load(files ...string) (Conf, error) { return LoadWith(nil, files...) }

// LoadWith is Load with values that beat the files', final or not. They may refer to the files'
// keys, and be referred to.
func LoadWith(overrides map[string]string, files ...string) (Conf, error) {
	winners := properties{}
	final := map[string]bool{}
	for _, file := range files {
		parsed, err := parseFile(file, 0)
		if err != nil {
			return nil, err
		}
		for _, p := range parsed {
			if p.value != "" && !final[p.name] {
				winners[p.name] = p
			}
			final[p.name] = final[p.name] || p.final
		}
	}
	for name, value := range overrides {
		winners[name] = property{name: name, value: value, position: "--conf"}
	}
	conf := make(Conf, len(winners))
	for _, name := range slices.Sorted(maps.Keys(winners)) {
		value, err := winners.expand(winners[name])
		if err != nil {
			return nil, err
		}
		conf[name] = value
	}
	return conf, nil
}

type properties map[string]property

func (all properties) expand(p property) (string, error) {
	value := p.value
	for range maxExpansionDepth + 1 {
		budget := maxExpandedBytes
		next := variableReference.ReplaceAllStringFunc(value, func(reference string) string {
			found, ok := all.lookUp(reference[len("${") : len(reference)-len("}")])
			// Hadoop leaves a value such as PATH=${PATH}:x for the shell.
			if !ok || strings.Contains(found, reference) || budget < 0 {
				return reference
			}
			budget -= len(found)
			return found
		})
		if budget < 0 {
			return "", fmt.Errorf("%s: %s expands to more than %d bytes; look for ${…} references that repeat one another",
				p.position, p.name, maxExpandedBytes)
		}
		if next == value {
			return value, nil
		}
		value = next
	}
	return "", fmt.Errorf("%s: the ${…} references in %s nest more than %d deep; look for keys that refer to each other",
		p.position, p.name, maxExpansionDepth)
}

func (all properties) lookUp(variable string) (string, bool) {
	if expression, ok := strings.CutPrefix(variable, "env."); ok {
		if value, ok := lookUpEnv(expression); ok {
			return value, true
		}
	}
	if value := javaSystemProperty(variable); value != "" {
		return value, true
	}
	p, ok := all[variable]
	return p.value, ok
}

// lookUpEnv evaluates NAME, NAME-default or NAME:-default as a shell would.
func lookUpEnv(expression string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(expression, "-")
	name, emptyIsUnset := strings.CutSuffix(name, ":")
	value, ok := os.LookupEnv(name)
	if hasFallback && (!ok || emptyIsUnset && value == "") {
		return fallback, true
	}
	return value, ok
}

func javaSystemProperty(name string) string {
	switch name {
	case "user.name":
		if current, err := user.Current(); err == nil {
			return current.Username
		}
		return os.Getenv("USER")
	case "user.home":
		return os.Getenv("HOME")
	}
	return ""
}

// Expand replaces the references in a value from elsewhere, as Load does in a file's.
func (c Conf) Expand(value string) string {
	all := make(properties, len(c))
	for name, known := range c {
		all[name] = property{name: name, value: known}
	}
	if expanded, err := all.expand(property{value: value}); err == nil {
		return expanded
	}
	return value
}
