package history

import (
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// Echoes finds the events that more than one attempt has logged. It can, since no two events of a
// runner have the same time. The zero value is ready.
type Echoes struct{ latest map[voice]time.Time }

// Output is stored apart from a runner's other events, and so may be read out of step with them.
type voice struct {
	task     jobspec.TaskID
	isOutput bool
}

// IsEcho must see each event once, in order.
func (e *Echoes) IsEcho(event *Event) bool {
	if event.Kind != Output && event.Kind != Warning && event.Kind != Stacks {
		return false
	}
	from := voice{event.Task, event.IsKeptAsOutput()}
	if event.Again && !event.Time.After(e.latest[from]) {
		return true
	}
	if e.latest == nil {
		e.latest = map[voice]time.Time{}
	}
	e.latest[from] = event.Time
	return false
}
