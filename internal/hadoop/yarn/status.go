package yarn

import "fmt"

// State is how far an application has got.
type State int32

// The values are YARN's.
const (
	StateNew State = iota + 1
	StateNewSaving
	StateSubmitted
	StateAccepted
	StateRunning
	StateFinished // The master called Finish, with whatever FinalStatus.
	StateFailed
	StateKilled
)

// Ended reports whether the state will change no more.
func (s State) Ended() bool {
	return s == StateFinished || s == StateFailed || s == StateKilled
}

func (s State) String() string {
	return nameOf(int(s), "UNKNOWN", "NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED",
		"KILLED")
}

// FinalStatus is an application's outcome.
type FinalStatus int32

// The values are YARN's.
const (
	FinalUndefined FinalStatus = iota
	FinalSucceeded
	FinalFailed
	FinalKilled
	FinalEnded // It is neither a success nor a failure, as for a service that was stopped.
)

func (s FinalStatus) String() string {
	return nameOf(int(s), "UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED")
}

func nameOf(value int, names ...string) string {
	if value < 0 || value >= len(names) {
		return fmt.Sprintf("UNKNOWN(%d)", value)
	}
	return names[value]
}

// The exit statuses that YARN gives a container in place of its process's exit code.
const (
	ExitAborted          = -100
	ExitDisksFailed      = -101
	ExitPreempted        = -102
	ExitVirtualMemory    = -103
	ExitPhysicalMemory   = -104
	ExitStoppedByMaster  = -105
	ExitKilledByManager  = -106
	ExitApplicationEnded = -107
	ExitEvicted          = -108
	ExitTooManyLogs      = -109
	ExitNeverStarted     = -1000
)

var exitDescriptions = map[int]string{
	ExitAborted:          "was released, or lost with its node",
	ExitDisksFailed:      "could not start because its node's disks are full or have failed",
	ExitPreempted:        "was preempted to make room for another application",
	ExitVirtualMemory:    "was killed for exceeding its virtual memory limit",
	ExitPhysicalMemory:   "was killed for exceeding its physical memory limit",
	ExitStoppedByMaster:  "was stopped by the application master",
	ExitKilledByManager:  "was killed by the ResourceManager",
	ExitApplicationEnded: "was killed because the application had ended",
	ExitEvicted:          "was killed by its NodeManager to make room for another container",
	ExitTooManyLogs:      "was killed for writing too many logs",
	ExitNeverStarted:     "never started, usually because a file could not be copied to its node",
	137:                  "was killed by SIGKILL (exit code 137)",
	143:                  "was ended by SIGTERM (exit code 143)",
	154:                  "was lost when its NodeManager restarted (exit code 154)",
}

// DescribeExit puts a container's exit status into words that follow "the container".
func DescribeExit(status int) string {
	if description, ok := exitDescriptions[status]; ok {
		return description
	}
	return fmt.Sprintf("exited with code %d", status)
}
