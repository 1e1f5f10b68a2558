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

// A mailbox holds a runner's latest orders, so that the state machine never waits for a runner.
type mailbox struct {
	mu     sync.Mutex
	orders control.Orders
	// clusterSince is the version that has brought their cluster.
	clusterSince int
	replaced     chan struct{}
	printed      int
}

func (b *mailbox) put(orders control.Orders) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.replaced)
	if !bytes.Equal(orders.Cluster, b.orders.Cluster) {
		b.clusterSince = orders.Version
	}
	b.orders, b.replaced = orders, make(chan struct{})
}

// await returns orders that are newer than a version or, when ctx ends, none.
func (b *mailbox) await(ctx context.Context, version int) control.Orders {
	for {
		b.mu.Lock()
		orders, replaced := b.orders, b.replaced
		if version >= b.clusterSince {
			orders.Cluster = nil
		}
		b.mu.Unlock()
		if orders.Version > version {
			return orders
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return control.Orders{}
		}
	}
}

// once acts on a numbered call unless it has been acted on.
func (b *mailbox) once(number int, act func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if number > b.printed {
		b.printed = number
		act()
	}
}
