package profile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/job/history"
)

const slowStartSeconds, slowStartShare = 30, 0.3

var startUpAdvice = map[string]string{
	history.Staging: "The client was uploading. An unchanged environment or large file is uploaded only once, " +
		"so keep data out of --src_dir.",
	history.Queueing: "YARN had no room for the application master, or its node was fetching files. " +
		"Try a queue with free capacity.",
	history.Allocating: "YARN had no room for all tasks at once. " +
		"Smaller containers, fewer of them, or a queue with free capacity would start sooner.",
	history.Launching: "The nodes were fetching and unpacking the job's files. " +
		"A smaller environment helps, and nodes keep an unchanged one.",
	history.Initializing: "The script was importing, building its model, or waiting for its first batch.",
}

func (a *analysis) checkStartUp() {
	var startUp []phase
	for _, each := range a.job.Phases {
		took := phase{each.Name, each.End.Sub(each.Start).Seconds()}
		a.Phases = append(a.Phases, took)
		a.Seconds += took.Seconds
		if startUpAdvice[each.Name] != "" {
			startUp = append(startUp, took)
			a.StartUpSeconds += took.Seconds
		}
	}
	if a.StartUpSeconds < max(slowStartSeconds, slowStartShare*a.Seconds) {
		return
	}
	longest := slices.MaxFunc(startUp, func(a, b phase) int { return cmp.Compare(a.Seconds, b.Seconds) })
	a.addFinding(slowStart, "", fmt.Sprintf("start-up took %s, %.0f%% of the job, and %s of that was %s",
		duration(a.StartUpSeconds), 100*a.StartUpSeconds/a.Seconds, duration(longest.Seconds), longest.Name),
		startUpAdvice[longest.Name])
}
