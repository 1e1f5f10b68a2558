package job

import (
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// drain handles a stop. It signals no process: the feeds end, the tasks then end by themselves, and the usual rules
// give the job's result.
func (m *Machine) drain() {
	if m.draining || m.halt != nil && m.halt.Final {
		return
	}
	m.draining = true
	m.announceDrain()
	m.each((*task).isRunning, func(t *task) {
		m.setDesired(t, func(desired *control.DesiredState) { desired.Drain = true })
	})
}

func (m *Machine) announceDrain() {
	m.recordf(history.Stopping,
		"stopping, as `treadle stop` was run: the feeds end once what they have begun is delivered")
	m.emit(Drain{})
}
