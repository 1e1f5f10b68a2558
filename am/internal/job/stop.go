package job

import (
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// drain signals no process. The tasks end by themselves, and the usual rules give the job's result.
func (m *Machine) drain() {
	if m.draining || m.halt != nil && m.halt.Final {
		return
	}
	m.draining = true
	m.announceDrain()
	m.each((*task).isRunning, func(t *task) { m.order(t, func(o *control.Orders) { o.Drain = true }) })
}

func (m *Machine) announceDrain() {
	m.sayf(history.Stopping,
		"stopping, as `treadle stop` was run: the feeds end once what they have begun is delivered")
	m.do(Drain{})
}
