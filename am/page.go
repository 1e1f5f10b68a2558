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

// An open page asks for news every two seconds, and then for output. A job's end waits so long for that.
const viewerPatience = 4 * time.Second

// viewers tells whether anybody has the page open.
type viewers struct {
	mu       sync.Mutex
	lastLook time.Time
	sawEnd   bool
	// sawAll has a value once a page has fetched the output that goes with the end.
	sawAll chan struct{}
}

func (m *master) newPage() *http.Server {
	manifest := m.manifest
	site := m.viewers.observe(web.Job{
		Summary: m.summarise, Output: eventlog.NewBrowser(m.store, manifest.History, m.log), Board: m.boardURL,
	})
	if !manifest.Local { // where only its user is told the path
		site = web.Guard(site, manifest.User.Name, manifest.Spec.Viewers, manifest.Hadoop)
	}
	return web.NewServer(manifest.Key.PagePath(), site)
}

func (m *master) boardURL() string {
	address, _ := m.board.Load().(string)
	return m.manifest.Key.BoardURL(address)
}

func (m *master) summarise(context.Context) (*history.Summary, error) {
	// One at a time, so that many viewers cannot take a big job's memory.
	m.viewers.mu.Lock()
	defer m.viewers.mu.Unlock()
	summary := history.Summarise(slices.Concat(m.earlier, m.log.PublicEvents()), m.series.Tracks())
	if summary.ID == "" {
		summary.Job = *m.manifest.Describe()
	}
	summary.TensorBoard = m.manifest.Key.BoardURL(summary.BoardAddress)
	summary.RunsAt(time.Now())
	m.viewers.lastLook, m.viewers.sawEnd = time.Now(), summary.End != nil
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

// showEnd gives an open page the time to learn how the job has ended.
func (v *viewers) showEnd() {
	v.mu.Lock()
	isWatched := time.Since(v.lastLook) < viewerPatience
	v.mu.Unlock()
	if isWatched {
		select {
		case <-v.sawAll:
		case <-time.After(viewerPatience):
		}
	}
}
