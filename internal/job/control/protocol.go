// Package control is the channel between an application master, its runners and its client.
//
// Calls are JSON over HTTP/2, under TLS in which both ends prove that they hold the job's key.
// Every call can safely be repeated. Those that wait are answered as soon as there is news, so no
// step of a job waits out an interval.
package control

import (
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

// Endpoint ties a path to the types that travel over it.
type Endpoint[Request, Response any] string

// Nothing is an empty request or response.
type Nothing struct{}

// The calls of a runner.
const (
	// Sync is its heartbeat. The answer comes when there are newer orders, or an interval has passed.
	Sync RunnerEndpoint[Report, Tidings] = "/v1/sync"
	// Print is answered with the end of the log.
	Print RunnerEndpoint[Lines, history.Position] = "/v1/print"
)

// The calls of a client.
const (
	// Follow waits for the events after a position.
	Follow Endpoint[history.Position, []history.Event] = "/v1/follow"
	// Events returns this attempt's events so far, without output.
	Events Endpoint[Nothing, []history.Event] = "/v1/events"
	// Kill takes the reason.
	Kill Endpoint[string, Nothing] = "/v1/kill"
	// Stop drains the job's feeds.
	Stop Endpoint[Nothing, Nothing] = "/v1/stop"
)

// Runner names the caller.
type Runner struct {
	Task      jobspec.TaskID `json:"task"`
	Container string         `json:"container"`
}

// Report is a runner's whole state, so that any one report tells an application master all of it.
type Report struct {
	Runner `json:"-"`
	// Address is the host and port that the runner holds for its task. It is empty until the runner
	// is ready to start it.
	Address string `json:"address"`
	// Problem is why it never will be.
	Problem string `json:"problem,omitempty"`
	// Obeying is the version of the last orders that it got.
	Obeying int `json:"obeying"`
	// Results are those of the feeds that its task does not share, over all its runs.
	Results []partcount.Count `json:"results,omitempty"`
	// Run is the last that it was ordered to make, which the fields below describe.
	Run      int      `json:"run"`
	Activity Activity `json:"activity,omitzero"`
	// Failure comes as soon as the command has failed, ahead of the peers that fail of it.
	// End follows when its other processes have gone and its output has been passed on.
	Failure *history.Exit `json:"failure,omitempty"`
	End     *End          `json:"end,omitempty"`
}

// Activity is what a runner has seen its task do.
type Activity struct {
	// Quiet is how long it has neither printed nor taken a batch, and Idle how long it has not
	// computed either.
	Quiet time.Duration `json:"quiet"`
	Idle  time.Duration `json:"idle"`
	// Batches counts what it has taken from the feeds that it shares. Of their iterations, OpenFeeds
	// have more to give, and EndedFeeds have run out.
	Batches    uint64        `json:"batches"`
	OpenFeeds  int           `json:"open_feeds"`
	EndedFeeds int           `json:"ended_feeds"`
	Usage      history.Usage `json:"usage"`
	// Latest is its last sample, which is zero before the first.
	Latest history.Point `json:"latest,omitzero"`
	// Watching says that one of its feeds has nothing to give until a file arrives.
	Watching bool `json:"watching,omitempty"`
}

// End is how a run ended: with an Exit, or with a Problem that kept the command from running.
type End struct {
	Exit    *history.Exit `json:"exit,omitempty"`
	Problem string        `json:"problem,omitempty"`
	// Stopped says that it ended on orders.
	Stopped bool `json:"stopped,omitempty"`
	// ModelParameters are what a preprocessing task has printed for the others.
	ModelParameters string `json:"model_parameters,omitempty"`
}

// Tidings answer a heartbeat.
type Tidings struct {
	Orders Orders `json:"orders,omitzero"`
	// Archived is how far this attempt's history is stored.
	Archived history.Position `json:"archived"`
}

// Orders are all that the application master wants of a runner. Version 0 is no news.
type Orders struct {
	Version int `json:"version"`
	// Run counts the starts of the task's command from 1, over all its containers. A higher one
	// starts the command, and comes only after the End of the one before. It is 0 before the first.
	Run int `json:"run"`
	// Cluster is nil in a job that is no gang. It is not sent to a runner that has it.
	Cluster Cluster `json:"-"`
	// GangRestarts is how often all tasks have been started again.
	GangRestarts    int    `json:"gang_restarts,omitempty"`
	ModelParameters string `json:"model_parameters,omitempty"`
	TrainingDone    bool   `json:"training_done,omitempty"`
	// Drain says that the job is stopping: the task's feeds are to end, and the task by itself.
	Drain bool `json:"drain,omitempty"`
	// Dumps rises when the task's stacks are wanted.
	Dumps int `json:"dumps,omitempty"`
	// Stop ends this run, and Leave the runner too.
	Stop  bool `json:"stop,omitempty"`
	Leave bool `json:"leave,omitempty"`
}

// Lines are output and warnings, as events that have no position yet.
type Lines struct {
	// Attempt is the only one that may log them. The next must first get what that has not stored.
	Attempt int `json:"attempt"`
	// Number counts a runner's calls from 1, so that a repeated one is logged once.
	Number int             `json:"number"`
	Events []history.Event `json:"events"`
}
