package manage

import (
	"regexp"
	"strings"
)

// waitReasons put the schedulers' diagnostics into plain words. The first that matches counts.
var waitReasons = []struct{ phrase, meaning string }{
	{
		"User's AM resource limit exceeded",
		"your other jobs' masters use all that queue QUEUE allows one user; it starts when one of them ends",
	},
	{
		"Queue's AM resource limit exceeded",
		"other jobs' masters use all that queue QUEUE allows masters (maximum-am-resource-percent); it starts when one of them ends",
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

// waitNoise changes from one report to the next, while the reason does not.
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

func describeWait(current standing) string {
	return "waiting for the application master to start: " + current.diagnostics
}
