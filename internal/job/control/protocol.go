package control

import (
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
)

// Endpoint ties a path to the types that travel over it.
type Endpoint[Request, Response any] string

// Nothing is an empty request or response.
type Nothing struct{}

// The calls of a runner. Those of its feeds are in internal/shard/remote.
const (
	// Heartbeat is answered when there is a newer desired state, or when an interval has passed.
	Heartbeat RunnerEndpoint[Report, HeartbeatResponse] = "/v1/heartbeat"
	// Print adds lines to the job's event log, and returns the position of the log's last event.
	Print RunnerEndpoint[Lines, history.Position] = "/v1/print"
)

// The calls of a client.
const (
	// Follow waits for the events after a position.
	Follow Endpoint[history.Position, []history.Event] = "/v1/follow"
	// Events returns this attempt's events so far, without output.
	Events Endpoint[Nothing, []history.Event] = "/v1/events"
	// Accounts returns the accounts of the job's feeds, as they are now.
	Accounts Endpoint[Nothing, []account.Feed] = "/v1/accounts"
	// Kill ends the job at once. Its request is the reason.
	Kill Endpoint[string, Nothing] = "/v1/kill"
	// Stop drains the job's feeds.
	Stop Endpoint[Nothing, Nothing] = "/v1/stop"
)

// Runner names the caller.
type Runner struct {
	Task      jobspec.TaskID `json:"task"`
	Container string         `json:"container"`
}

// A Report is the request of a heartbeat. It holds the runner's whole state, so a master needs only the latest.
type Report struct {
	Runner `json:"-"`
	// Address is the host and port that the runner holds for its task. It is empty until the runner
	// is ready to start it.
	Address string `json:"address"`
	// Problem is why the runner will never be ready.
	Problem string `json:"problem,omitempty"`
	// AckedVersion is the version of the last desired state that the runner has received.
	AckedVersion int `json:"acked_version"`
	// PartCounts are for the results of the feeds that the task does not share, over all its runs.
	PartCounts []partcount.Count `json:"part_counts,omitempty"`
	// Run is the number of the last run that the runner was told to start. The fields below describe that run.
	Run      int      `json:"run"`
	Activity Activity `json:"activity,omitzero"`
	// Failure is set as soon as the command has failed, so that the master hears of it before any peer fails as a
	// result. End follows once the task's other processes have gone and its output has been sent.
	Failure *history.Exit `json:"failure,omitempty"`
	End     *End          `json:"end,omitempty"`
}

// Activity is what a runner has seen its task do.
type Activity struct {
	// Quiet is how long the task has neither printed nor taken a batch. Idle is how long it has not computed either.
	Quiet time.Duration `json:"quiet"`
	Idle  time.Duration `json:"idle"`
	// Batches counts the batches that the task has taken from shared feeds. Of those feeds' iterations, OpenFeeds
	// have more to give, and EndedFeeds have run out.
	Batches    uint64        `json:"batches"`
	OpenFeeds  int           `json:"open_feeds"`
	EndedFeeds int           `json:"ended_feeds"`
	Usage      history.Usage `json:"usage"`
	// Latest is the last sample of the task's resource use. It is zero before the first.
	Latest history.Point `json:"latest,omitzero"`
	// Watching says that one of its feeds has nothing to give until a file arrives.
	Watching bool `json:"watching,omitempty"`
}

// End is how a run ended: with an Exit, or with a Problem that kept the command from running.
type End struct {
	Exit    *history.Exit `json:"exit,omitempty"`
	Problem string        `json:"problem,omitempty"`
	// Stopped says that the run ended because the master asked for that.
	Stopped bool `json:"stopped,omitempty"`
	// ModelParameters are what a preprocessing task has printed for the others.
	ModelParameters string `json:"model_parameters,omitempty"`
}

// A HeartbeatResponse is the master's response to a [Report].
type HeartbeatResponse struct {
	Desired DesiredState `json:"desired,omitzero"`
	// Archived is how far this attempt's history is stored.
	Archived history.Position `json:"archived"`
}

// A DesiredState is all that the master wants of a runner. Each change has a higher Version, and version 0 means that
// nothing has changed.
type DesiredState struct {
	Version int `json:"version"`
	// Run counts the starts of the task's command from 1, over all its containers, and is 0 before the first. When it
	// rises, the runner starts the command. It rises only after the End of the run before.
	Run int `json:"run"`
	// Cluster is nil if the tasks do not start as a gang. It is not sent to a runner that has it already.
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
	// Attempt is the only attempt that may log these lines. A later attempt must first be sent the lines that this
	// one has not stored.
	Attempt int `json:"attempt"`
	// Number counts a runner's calls from 1, so that a repeated one is logged once.
	Number int             `json:"number"`
	Events []history.Event `json:"events"`
}
