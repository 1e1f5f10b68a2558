// Package history is a job's event log: what happened, and what its tasks printed.
//
// A job's folder holds numbered segments, which are written whole and never changed, because
// buckets cannot append:
//
//	events-<attempt>-<number>.jsonl   everything but output
//	output-<attempt>-<number>.jsonl   output; the middle is deleted when there is too much,
//	                                  which leaves a gap in the events' sequence numbers
//	series-<attempt>-<number>.jsonl   all samples so far; the one before is deleted
//
// A segment's first line is {"format":"treadle-history","version":1}, and each other line is an
// [Event]. That of a series names "treadle-series", and each other line is a [Track]. Readers ignore
// fields and kinds that they do not know, so those may be added freely.
package history

import (
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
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
	// TaskAdopted says where a task stands that a new attempt has taken over: it has ended if there
	// is a Result, and otherwise runs.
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
	// Again marks what a runner has sent to an earlier attempt too. [Echoes] tells if that has logged it.
	Again bool `json:"again,omitempty"`
	// Surplus marks a message of a job that has had too many. It is kept, and deleted, with the output.
	Surplus bool `json:"surplus,omitempty"`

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
	// Blames is the task whose failure has all tasks restarted, if one is to blame.
	Blames jobspec.TaskID `json:"blames,omitzero"`
	// Advice is the fix for a failure whose cause is known.
	Advice string `json:"advice,omitempty"`
	// Shortfalls are the folders of results that are incomplete at the job's end.
	Shortfalls []partcount.Shortfall `json:"incomplete_results,omitempty"`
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
	// FeedLimit is the stage of the feed that caused the wait, if one did, and FeedRemedy what speeds it up.
	FeedLimit  string `json:"feed_limit,omitempty"`
	FeedRemedy string `json:"feed_remedy,omitempty"`
	// FeedCure is the remedy for programs: "open_files", "cores", "script" or "elsewhere". FeedWidth is
	// how many files were open, for the first, and otherwise how many threads could run.
	FeedCure  string `json:"feed_cure,omitempty"`
	FeedWidth int    `json:"feed_width,omitempty"`
}

// BoardAddress is empty unless the event says that TensorBoard runs. Its URL also takes the job's key.
func (e *Event) BoardAddress() string {
	if e.Task.Type != jobspec.TensorBoard || e.Result != "" {
		return ""
	}
	return e.Address
}

// DescribeShortfalls gives a line for each of the first few.
func (e *Event) DescribeShortfalls() (lines []string) {
	const mostFolders = 5
	for i, shortfall := range e.Shortfalls {
		if i == mostFolders {
			return append(lines, "and so on, for "+plural.Count(len(e.Shortfalls)-i, "more folder"))
		}
		lines = append(lines, shortfall.String())
	}
	return lines
}

// IsKeptAsOutput says whether the event is stored with the output, and so may be deleted with it.
func (e *Event) IsKeptAsOutput() bool { return e.Kind == Output || e.Surplus }

// Footprint is about the size of an event, stored or in memory.
func (e *Event) Footprint() int { return 200 + len(e.Text) }
