// Package history describes what happened in a job: its [Event]s, the [Series] of its tasks' samples, and the
// [Summary] that is built from both. It does no I/O. Package eventlog stores and reads these types.
//
// The JSON of [Event] and [Track] is a stored format. Readers ignore fields and kinds that they do not know, so those
// may be added freely, but no name may change. testdata keeps a real job's history in each version.
package history

import (
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// Kind tells events apart.
type Kind string

// These names are stored.
const (
	JobStarted    Kind = "job_started"
	TaskAllocated Kind = "task_allocated"
	TaskReady     Kind = "task_ready"
	TaskStarted   Kind = "task_started"
	TaskEnded     Kind = "task_ended"
	// TaskAdopted gives the state of a task that a new attempt has taken over. The task has ended if the event has a
	// Result, and otherwise is running.
	TaskAdopted Kind = "task_adopted"
	// Restarted says why a task or, if it names none, all tasks are started again.
	Restarted Kind = "restarted"
	// Stopping says that the job's feeds are being drained. Each attempt records it anew.
	Stopping Kind = "stopping"
	// Stacks are those of a stalled task's Python processes.
	Stacks   Kind = "stacks"
	JobEnded Kind = "job_ended"
	Notice   Kind = "notice"
	Warning  Kind = "warning"
	Output   Kind = "output"
)

// Result is how a task or a job ended.
type Result string

// A task is Stopped when the job no longer needs it, and a job when a requested stop has left its
// results incomplete. A job is Killed by its user.
const (
	Succeeded Result = "succeeded"
	Failed    Result = "failed"
	Stopped   Result = "stopped"
	Killed    Result = "killed"
)

// IsFailure says whether a command that has waited for such a job must fail.
func (r Result) IsFailure() bool { return r == Failed || r == Killed }

// The streams that output comes from.
const (
	Stdout = "stdout"
	Stderr = "stderr"
)

// Position orders a job's events.
type Position struct {
	// Attempt is the application master's, from 1.
	Attempt  int   `json:"attempt"`
	Sequence int64 `json:"seq"`
}

// Before says whether p precedes other.
func (p Position) Before(other Position) bool {
	return p.Attempt < other.Attempt || p.Attempt == other.Attempt && p.Sequence < other.Sequence
}

// Event is one entry of the log. Its kind decides which fields are set.
type Event struct {
	Position
	Time time.Time      `json:"time"`
	Kind Kind           `json:"kind"`
	Task jobspec.TaskID `json:"task,omitzero"`
	// Text is a line of output, or a message for people.
	Text   string `json:"text,omitempty"`
	Stream string `json:"stream,omitempty"`
	// Resent marks an event that a runner has sent to an earlier attempt too. A [Deduplicator] tells whether that
	// attempt logged it.
	Resent bool `json:"again,omitempty"`
	// Overflow marks a notice, warning or stack dump of a job that has had too many. It is stored with the output,
	// and may be deleted with it.
	Overflow bool `json:"surplus,omitempty"`

	Job       *Job               `json:"job,omitempty"`
	Container string             `json:"container,omitempty"`
	Host      string             `json:"host,omitempty"`
	Resources *jobspec.Resources `json:"resources,omitempty"`
	Address   string             `json:"address,omitempty"`
	Result    Result             `json:"result,omitempty"`
	Exit      *Exit              `json:"exit,omitempty"`
	// Restarts is how often the task had been started before.
	Restarts int    `json:"restarts,omitempty"`
	Usage    *Usage `json:"usage,omitempty"`
	// Blames is the task whose failure caused a restart of all tasks, if there is one.
	Blames jobspec.TaskID `json:"blames,omitzero"`
	// Advice is the fix for a failure whose cause is known.
	Advice string `json:"advice,omitempty"`
	// Shortfalls are the folders of results that are incomplete at the job's end.
	Shortfalls []partcount.Shortfall `json:"incomplete_results,omitempty"`
	// Feeds are the accounts at the job's end. In an end that a client has recorded, they are the last that were
	// stored.
	Feeds []account.Feed `json:"feeds,omitempty"`
}

// Exit is how a task's process ended.
type Exit struct {
	// Code is 128 plus the number of a signal, as in a shell.
	Code   int    `json:"code"`
	Signal string `json:"signal,omitempty"`
	// Stderr is the last lines of a process that failed.
	Stderr []string `json:"stderr,omitempty"`
}

// Usage is what a run of a task has used, as far as samples show.
type Usage struct {
	// PeakMemoryMB and CPUSeconds are those of the task's own processes.
	PeakMemoryMB int64   `json:"peak_memory_mb"`
	CPUSeconds   float64 `json:"cpu_seconds"`
	// GPUPercent is the mean over time and cards, and PeakGPUMemoryMB the most on one card. They mean
	// nothing unless some GPUs were sampled.
	GPUPercent      float64 `json:"gpu_percent,omitempty"`
	PeakGPUMemoryMB int64   `json:"peak_gpu_memory_mb,omitempty"`
	SampledGPUs     int     `json:"sampled_gpus,omitempty"`
	// The runner hosts the feed, and YARN charges it to the same container.
	RunnerPeakMemoryMB int64   `json:"runner_peak_memory_mb,omitempty"`
	RunnerCPUSeconds   float64 `json:"runner_cpu_seconds,omitempty"`
	// PeakVirtualMB is the address space of the task and the runner together.
	PeakVirtualMB int64 `json:"peak_virtual_mb,omitempty"`

	// FirstBatchSeconds is the time from the start until a feed had a batch, and 0 if none has.
	FirstBatchSeconds float64 `json:"first_batch_seconds,omitempty"`
	// FirstWaitSeconds is the last part of that, from when the script asked for the batch.
	FirstWaitSeconds float64 `json:"first_wait_seconds,omitempty"`
	Rows             uint64  `json:"rows,omitempty"`
	// InputWaitSeconds were spent waiting for later batches, but not for other tasks or a watched folder's next file.
	InputWaitSeconds float64 `json:"input_wait_seconds,omitempty"`
	// PeerWaitSeconds were spent waiting too, but for other tasks or for such a file.
	PeerWaitSeconds float64 `json:"peer_wait_seconds,omitempty"`
	// Watches says that a feed has waited for such a file.
	Watches bool `json:"watches,omitempty"`
	// FeedBottleneck is the stage of the feed that caused the wait, if one did. FeedAdvice says in words what would
	// speed it up.
	FeedBottleneck string `json:"feed_limit,omitempty"`
	FeedAdvice     string `json:"feed_remedy,omitempty"`
	// FeedRecommendation is that advice for programs: "open_files", "cores", "script" or "elsewhere". FeedWidth is
	// how many files were open, for "open_files", and otherwise how many threads could run.
	FeedRecommendation string `json:"feed_cure,omitempty"`
	FeedWidth          int    `json:"feed_width,omitempty"`
}

// BoardAddress returns TensorBoard's address, or "" unless the event says that TensorBoard runs. Making its URL also
// takes the job's key.
func (e *Event) BoardAddress() string {
	if e.Task.Type != jobspec.TensorBoard || e.Result != "" {
		return ""
	}
	return e.Address
}

// DescribeShortfalls returns a line for each of the first few incomplete folders.
func (e *Event) DescribeShortfalls() (lines []string) {
	const maxFolders = 5
	for i, shortfall := range e.Shortfalls {
		if i == maxFolders {
			return append(lines, "and so on, for "+plural.Count(len(e.Shortfalls)-i, "more folder"))
		}
		lines = append(lines, shortfall.String())
	}
	return lines
}

// DescribeMissing returns the lines that follow the reason for a job's end. They name its incomplete folders, and then
// the lost rows that would have been the reason without those.
func (e *Event) DescribeMissing() []string {
	lines := e.DescribeShortfalls()
	if len(lines) > 0 && e.Result == Failed {
		lines = append(lines, account.DescribeLosses(e.Feeds)...)
	}
	return lines
}

// IsKeptAsOutput says whether the event is stored with the output, and so may be deleted with it.
func (e *Event) IsKeptAsOutput() bool { return e.Kind == Output || e.Overflow }

// Footprint is about the size of an event, stored or in memory.
func (e *Event) Footprint() int { return 200 + len(e.Text) }
