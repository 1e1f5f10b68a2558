package am

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/job/web"
)

// viewerTimeout is how long a job's end waits for an open page, which asks for the job's state every two seconds, and
// then for its output.
const viewerTimeout = 4 * time.Second

// viewers tells whether anybody has the page open.
type viewers struct {
	mu          sync.Mutex
	lastRequest time.Time
	sawEnd      bool
	// sawAll has a value once a page has fetched the output that goes with the end.
	sawAll chan struct{}
}

func (m *master) newPage() *http.Server {
	manifest := m.manifest
	site := m.viewers.observe(web.Job{
		Summary: m.summarise, Output: eventlog.NewBrowser(m.store, manifest.History, m.log), Board: m.boardURL,
	})
	// A local job needs no guard, since only its user is told the page's path.
	if !manifest.Local {
		site = web.Guard(site, manifest.User.Name, manifest.Spec.Viewers, manifest.Hadoop)
	}
	return web.NewServer(manifest.Key.PagePath(), site)
}

func (m *master) boardURL() string {
	address, _ := m.boardAddress.Load().(string)
	return m.manifest.Key.BoardURL(address)
}

func (m *master) summarise(context.Context) (*history.Summary, error) {
	// Summaries are made one at a time, so that many viewers of a big job cannot exhaust the master's memory.
	m.viewers.mu.Lock()
	defer m.viewers.mu.Unlock()
	summary := history.Summarise(slices.Concat(m.earlierEvents, m.log.PublicEvents()), m.series.Tracks())
	if summary.End == nil {
		summary.SetFeeds(m.log.MaskFeeds(m.latestAccounts()))
	}
	if summary.ID == "" {
		summary.Job = *m.manifest.Describe()
	}
	summary.TensorBoard = m.manifest.Key.BoardURL(summary.BoardAddress)
	summary.RunsAt(time.Now())
	m.viewers.lastRequest = time.Now()
	m.viewers.sawEnd = summary.End != nil
	return summary, nil
}

func (v *viewers) observe(site http.Handler) http.Handler {
	v.sawAll = make(chan struct{}, 1)
	return http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		v.mu.Lock()
		isLast := v.sawEnd && call.URL.Path == web.OutputPath
		v.mu.Unlock()
		site.ServeHTTP(reply, call)
		if isLast && http.NewResponseController(reply).Flush() == nil {
			select {
			case v.sawAll <- struct{}{}:
			default:
			}
		}
	})
}

// awaitLastRequest gives an open page the time to learn how the job has ended.
func (v *viewers) awaitLastRequest() {
	v.mu.Lock()
	isWatched := time.Since(v.lastRequest) < viewerTimeout
	v.mu.Unlock()
	if isWatched {
		select {
		case <-v.sawAll:
		case <-time.After(viewerTimeout):
		}
	}
}
