package storagetest

import (
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage/storagetest/farbucket"
)

// ServeFarBucket sends the requests of the test's S3 and GCS clients to a server.
func ServeFarBucket(t *testing.T, bucket *farbucket.Server) *httptest.Server {
	IsolateFromClouds(t)
	server := httptest.NewServer(bucket)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	return server
}

// A Gate holds requests back until some number of them wait together, and is open from then on. So a test shows that
// requests are made side by side without timing them. The zero value is open.
type Gate struct {
	mu      sync.Mutex
	missing int
	opened  chan struct{}
}

// Close makes the gate wait for so many requests.
func (g *Gate) Close(requests int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.missing, g.opened = requests, make(chan struct{})
}

// Pass fails the test and opens the gate, if the other requests do not come.
func (g *Gate) Pass(t *testing.T) {
	if g.Await(30 * time.Second) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.missing > 0 {
		t.Errorf("%d more requests should have been under way", g.missing)
		g.missing = 0
		close(g.opened)
	}
}

// Await lets a request through after a while, and leaves the gate closed for later ones. That suits a reader which
// makes more requests at once as it goes on.
func (g *Gate) Await(patience time.Duration) (hasOpened bool) {
	g.mu.Lock()
	opened := g.opened
	g.missing--
	if g.missing == 0 {
		close(opened)
	}
	g.mu.Unlock()
	if opened == nil {
		return true
	}
	select {
	case <-opened:
		return true
	case <-time.After(patience):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != opened || g.missing <= 0 {
		return true
	}
	g.missing++
	return false
}

// HasOpened says that the requests have come since the gate was closed.
func (g *Gate) HasOpened() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.missing <= 0
}
