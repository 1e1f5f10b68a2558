package am

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/web"
)

const (
	// An open page asks for news every two seconds. The job's end waits for that, and only for that.
	viewerPatience = 3 * time.Second
	// lastAnswerTime lets the answer with the job's end leave, and the page fetch the last output.
	lastAnswerTime = 300 * time.Millisecond
)

// viewers tells whether anybody has the page open.
type viewers struct {
	mu       sync.Mutex
	lastLook time.Time
	// sawEnd is made by a master that waits for it.
	sawEnd chan struct{}
}

func (m *master) newPage() *http.Server {
	manifest := m.manifest
	var site http.Handler = web.Job{Summary: m.summarise, Output: history.NewBrowser(m.store, manifest.History, m.log), Board: m.boardURL}
	if !manifest.Local { // where only its user is told the path
		site = web.Guard(site, manifest.User.Name, manifest.Spec.Viewers, manifest.Hadoop)
	}
	return web.NewServer(manifest.Key.PagePath(), site)
}

func (m *master) boardURL() string {
	url, _ := m.board.Load().(string)
	return url
}

func (m *master) summarise(context.Context) (*history.Summary, error) {
	// One at a time, so that many viewers cannot take a big job's memory.
	m.viewers.mu.Lock()
	defer m.viewers.mu.Unlock()
	summary := history.Summarise(slices.Concat(m.earlier, m.log.Events()), m.series.Tracks())
	if summary.ID == "" {
		summary.Job = *m.manifest.Describe()
	}
	switch summary.RunsAt(time.Now()); {
	case summary.End == nil:
		m.viewers.lastLook = time.Now()
	case m.viewers.sawEnd != nil:
		close(m.viewers.sawEnd)
		m.viewers.sawEnd = nil
	default:
		m.viewers.lastLook = time.Time{}
	}
	return summary, nil
}

// showEnd gives an open page the time to learn how the job has ended.
func (v *viewers) showEnd() {
	sawEnd := make(chan struct{})
	v.mu.Lock()
	patience := viewerPatience - time.Since(v.lastLook)
	v.sawEnd = sawEnd
	v.mu.Unlock()
	select {
	case <-sawEnd:
		time.Sleep(lastAnswerTime)
	case <-time.After(patience):
	}
}
