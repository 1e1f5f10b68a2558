package am

import (
	"bytes"
	"context"
	"sync"

	"github.com/treadle-ml/treadle/internal/job/control"
)

// mailboxes has a mailbox for each container that has been launched and not released.
type mailboxes struct{ byContainer sync.Map }

func (m *mailboxes) open(container string) {
	m.byContainer.Store(container, &mailbox{replaced: make(chan struct{})})
}

func (m *mailboxes) close(container string) { m.byContainer.Delete(container) }

// find returns nil for any other container.
func (m *mailboxes) find(container string) *mailbox {
	found, _ := m.byContainer.Load(container)
	box, _ := found.(*mailbox)
	return box
}

// A mailbox holds a runner's latest desired state, so that the state machine never waits for a runner.
type mailbox struct {
	mu      sync.Mutex
	desired control.DesiredState
	// clusterSince is the version in which the cluster's addresses last changed. A runner that has acknowledged it is
	// not sent the addresses again.
	clusterSince int
	replaced     chan struct{}
	lastPrint    int
}

func (b *mailbox) put(desired control.DesiredState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.replaced)
	if !bytes.Equal(desired.Cluster, b.desired.Cluster) {
		b.clusterSince = desired.Version
	}
	b.desired = desired
	b.replaced = make(chan struct{})
}

// await returns a desired state that is newer than version. If ctx ends first, it returns the zero value.
func (b *mailbox) await(ctx context.Context, version int) control.DesiredState {
	for {
		b.mu.Lock()
		desired, replaced := b.desired, b.replaced
		if version >= b.clusterSince {
			desired.Cluster = nil
		}
		b.mu.Unlock()
		if desired.Version > version {
			return desired
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return control.DesiredState{}
		}
	}
}

// once calls act unless it has already seen this number. So a Print call that is repeated is logged once.
func (b *mailbox) once(number int, act func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if number > b.lastPrint {
		b.lastPrint = number
		act()
	}
}
