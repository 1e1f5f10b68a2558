package manage

import (
	"regexp"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

// waitReasons put the YARN schedulers' diagnostics into plain words. The first that matches is used.
var waitReasons = []struct{ phrase, meaning string }{
	{
		"User's AM resource limit exceeded",
		"your other jobs' masters use all that queue QUEUE allows one user; it starts when one of them ends",
	},
	{
		"Queue's AM resource limit exceeded",
		"other jobs' masters use all that queue QUEUE allows masters (maximum-am-resource-percent); " +
			"it starts when one of them ends",
	},
	{
		"exceeds maximum AM resource allowed",
		"other jobs' masters use all that queue QUEUE allows masters (maxAMShare); it starts when one of them ends",
	},
	{"cluster resource is empty", "the cluster has no usable node"},
	{"maximum resource allowed", "queue QUEUE is at its maximum"},
	{"waiting for resources to be assigned for AM", "queue QUEUE has no room for it on any node"},
	{"waiting for AM container to be launched", "it has a container, which its node has yet to start"},
	{"waiting for AM container to Register", "its node is fetching its files and starting it"},
}

// waitNoise matches the parts of the diagnostics that change from one report to the next while the reason stays the
// same.
var waitNoise = regexp.MustCompile(`(?s)^\[[^\]]*\]|Details :.*`)

func explainWait(diagnostics, queue string) string {
	for _, reason := range waitReasons {
		if strings.Contains(diagnostics, reason.phrase) {
			return strings.ReplaceAll(reason.meaning, "QUEUE", queue)
		}
	}
	if rest := strings.Join(strings.Fields(waitNoise.ReplaceAllString(diagnostics, "")), " "); rest != "" {
		return rest
	}
	return "queue " + queue + " has not admitted it yet, and gives no reason"
}

func describeWait(current appStatus) string {
	return "waiting for the application master to start: " + current.diagnostics
}

// ExplainWait says why an application has no master yet.
func ExplainWait(report yarn.Report) string { return explainWait(report.Diagnostics, report.Queue) }
