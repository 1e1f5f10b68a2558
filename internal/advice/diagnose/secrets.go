package diagnose

import (
	"encoding/json"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/redact"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

// secrets masks text that looks like a secret, and the values of the secrets that it has learnt.
type secrets struct{ known []*strings.Replacer }

// learn notes the secrets among settings and variables. It knows Hadoop's names for secrets too, and the site's own
// list of sensitive keys.
func (s *secrets) learn(settings hadoopconf.Conf, variables map[string]string) {
	public := settings.WithoutSecrets()
	var values []string
	for key, value := range settings {
		if _, isPublic := public[key]; !isPublic {
			values = append(values, value)
		}
	}
	s.known = append(s.known, redact.Values(values...), redact.Secrets(settings, variables))
}

func (s *secrets) mask(text string) string {
	for _, known := range s.known {
		text = known.Replace(text)
	}
	return redact.Text(text)
}

// clean masks secrets, and spells out the control characters that would act on a terminal, apart from tabs and
// newlines.
func (s *secrets) clean(text string) string {
	var plain strings.Builder
	for text = s.mask(text); text != ""; {
		end := strings.IndexAny(text, "\t\n")
		if end < 0 {
			return plain.String() + escape.Controls(text)
		}
		plain.WriteString(escape.Controls(text[:end]))
		plain.WriteByte(text[end])
		text = text[end+1:]
	}
	return plain.String()
}

// cleanReport cleans every text that may have come from a node, a job or a user.
func (s *secrets) cleanReport(report *Report) {
	report.Client = cleanAll(s, report.Client)
	report.Nodes = cleanAll(s, report.Nodes)
	report.Job = cleanAll(s, report.Job)
	for i, node := range report.Nodes {
		facts := map[string]string{}
		for name, value := range node.Facts {
			facts[s.clean(name)] = value // some names have a path in them
		}
		report.Nodes[i].Facts = facts
	}
}

// cleanAll returns a copy in which each string has been cleaned. It goes through JSON, so that it also covers fields
// that are added later.
func cleanAll[T any](s *secrets, value T) (cleaned T) {
	var walk func(any) any
	walk = func(part any) any {
		switch part := part.(type) {
		case string:
			return s.clean(part)
		case []any:
			for i := range part {
				part[i] = walk(part[i])
			}
		case map[string]any:
			for key := range part {
				part[key] = walk(part[key])
			}
		}
		return part
	}
	// What cannot be copied is left out, which gives nothing away.
	var tree any
	_ = json.Unmarshal([]byte(asJSON(value)), &tree)
	_ = json.Unmarshal([]byte(asJSON(walk(tree))), &cleaned)
	return cleaned
}
