package diagnose

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// formatVersion is that of the whole archive. Fields, facts, checks and files may be added without raising it.
const formatName, formatVersion = "treadle-diagnosis", 1

// A Report is all that was found.
type Report struct {
	Format  string        `json:"format"`
	Version int           `json:"version"`
	Time    time.Time     `json:"time"`
	Treadle string        `json:"treadle"`
	Client  []check.Check `json:"client"`
	Nodes   []Node        `json:"nodes"`
	Job     *Job          `json:"job,omitempty"`
}

// A Node is a NodeManager, or with --local this machine, which has only the Address, Checks and Facts.
type Node struct {
	Address   string             `json:"address"`
	State     string             `json:"state,omitempty"`
	Rack      string             `json:"rack,omitempty"`
	Labels    []string           `json:"labels,omitempty"`
	Offered   *jobspec.Resources `json:"offered,omitempty"`
	Container string             `json:"container,omitempty"`
	Checks    []check.Check      `json:"checks"`
	Facts     map[string]string  `json:"facts,omitempty"`
}

// A Job is the job whose id was given. Its Status is nil if it was not found.
type Job struct {
	ID     string         `json:"id"`
	Checks []check.Check  `json:"checks"`
	Status *manage.Status `json:"status,omitempty"`
}

func (r *Report) countStatuses() map[check.Status]int {
	counts := map[check.Status]int{}
	count := func(checks []check.Check) {
		for _, each := range checks {
			counts[each.Status]++
		}
	}
	count(r.Client)
	for _, node := range r.Nodes {
		count(node.Checks)
	}
	if r.Job != nil {
		count(r.Job.Checks)
	}
	return counts
}

func asJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // reports and settings hold nothing that JSON refuses
	return text.String()
}
