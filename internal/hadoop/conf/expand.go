package conf

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

const (
	maxExpansionDepth = 20
	maxExpandedBytes  = 1 << 20
)

var variableReference = regexp.MustCompile(`\$\{[^}$ ]+\}`)

// builtIn has those of Hadoop's defaults that sites refer to without setting them.
var builtIn = map[string]string{
	"fs.defaultFS":                   "file:///",
	"hadoop.tmp.dir":                 "/tmp/hadoop-${user.name}",
	"dfs.user.home.dir.prefix":       "/user",
	"yarn.nodemanager.hostname":      "0.0.0.0",
	"yarn.resourcemanager.hostname":  "0.0.0.0",
	"yarn.timeline-service.hostname": "0.0.0.0",
}

// A scope has the keys and system properties that a ${…} reference can name.
type scope struct {
	keys   map[string]property
	system map[string]string
}

func newScope(keys map[string]property) scope { return scope{keys, systemProperties()} }

// expandAsHadoop replaces one reference at a time, as Hadoop does. A value that needs too many replacements stays
// as it is written. Hadoop fails on such a value only when its key is asked for, so working clusters have such
// keys.
func (s scope) expandAsHadoop(written string) string {
	value := written
	for range maxExpansionDepth {
		at := variableReference.FindStringIndex(value)
		if at == nil {
			return value
		}
		reference := value[at[0]:at[1]]
		found, ok := s.lookUp(reference)
		if !ok {
			return value
		}
		if strings.Contains(found, reference) {
			break
		}
		value = value[:at[0]] + found + value[at[1]:]
	}
	return written
}

// expandEach replaces every reference that is defined, and leaves the others. It fails on keys that refer to each
// other.
func (s scope) expandEach(p property) (string, error) {
	value := p.value
	for range maxExpansionDepth + 1 {
		budget := maxExpandedBytes
		next := variableReference.ReplaceAllStringFunc(value, func(reference string) string {
			found, ok := s.lookUp(reference)
			// A value such as PATH=${PATH}:x is left for the shell.
			if !ok || strings.Contains(found, reference) || budget < 0 {
				return reference
			}
			budget -= len(found)
			return found
		})
		if budget < 0 {
			return "", fmt.Errorf(
				"%s: %s expands to more than %d bytes; look for ${…} references that repeat one another",
				p.position, p.name, maxExpandedBytes)
		}
		if next == value {
			return value, nil
		}
		value = next
	}
	return "", fmt.Errorf(
		"%s: the ${…} references in %s nest more than %d deep; look for keys that refer to each other",
		p.position, p.name, maxExpansionDepth)
}

func (s scope) lookUp(reference string) (string, bool) {
	variable := reference[len("${") : len(reference)-len("}")]
	if expression, ok := strings.CutPrefix(variable, "env."); ok {
		if value, ok := lookUpEnv(expression); ok {
			return value, true
		}
	} else if value, ok := s.system[variable]; ok {
		return value, true
	}
	if p, ok := s.keys[currentName(variable)]; ok {
		return p.value, true
	}
	value, ok := builtIn[currentName(variable)]
	return value, ok
}

// lookUpEnv evaluates NAME, NAME-default or NAME:-default as a shell would.
func lookUpEnv(expression string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(expression, "-")
	if !hasFallback {
		return os.LookupEnv(name)
	}
	name, emptyIsUnset := strings.CutSuffix(name, ":")
	if value, ok := os.LookupEnv(name); ok && (value != "" || !emptyIsUnset) {
		return value, true
	}
	return fallback, true
}

// Expand replaces the references in a value from elsewhere, as LoadWith does in a file's.
func (c Conf) Expand(value string) string {
	all := make(map[string]property, len(c))
	for name, known := range c {
		all[name] = property{name: name, value: known}
	}
	if expanded, err := newScope(all).expandEach(property{value: value}); err == nil {
		return expanded
	}
	return value
}
