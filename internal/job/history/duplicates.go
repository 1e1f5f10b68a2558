package history

import (
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A Deduplicator finds the events that more than one attempt has logged. It goes by time, since no two events of a
// runner have the same time. The zero value is ready to use.
type Deduplicator struct{ latest map[eventSource]time.Time }

// An eventSource is a task's output, or its other events. The two are stored apart, and so may be read out of step
// with each other.
type eventSource struct {
	task     jobspec.TaskID
	isOutput bool
}

// IsDuplicate says whether an earlier attempt has logged the event. It must see each event once, in order.
func (e *Deduplicator) IsDuplicate(event *Event) bool {
	if event.Kind != Output && event.Kind != Warning && event.Kind != Stacks {
		return false
	}
	from := eventSource{event.Task, event.IsKeptAsOutput()}
	if event.Resent && !event.Time.After(e.latest[from]) {
		return true
	}
	if e.latest == nil {
		e.latest = map[eventSource]time.Time{}
	}
	e.latest[from] = event.Time
	return false
}
