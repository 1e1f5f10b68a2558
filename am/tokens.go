package am

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/delegation"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

// A tokenDesk hands runners the job's newest tokens.
type tokenDesk struct {
	proof *identity.Proof

	mu       sync.Mutex
	current  control.TokenFile
	replaced chan struct{}
}

// keepTokens looks after the tokens of a job on a secure cluster, until ctx ends. It returns once
// they are fit to start containers with.
func (m *master) keepTokens(ctx context.Context) {
	if m.manifest.Local || m.manifest.User.Proof == nil {
		return
	}
	desk := &tokenDesk{proof: m.manifest.User.Proof, replaced: make(chan struct{})}
	desk.publish()
	control.Handle(m.server, control.Tokens, desk.await)
	m.manifest.Delegation().Keep(ctx, delegation.News{Warn: m.warn, Replaced: func(message string) {
		desk.publish()
		m.record(history.Event{Time: time.Now(), Kind: history.Notice, Text: message})
	}})
}

func (d *tokenDesk) publish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current = control.TokenFile{Edition: rand.Text(), Content: d.proof.Credentials().ForWorkers().Marshal()}
	close(d.replaced)
	d.replaced = make(chan struct{})
}

func (d *tokenDesk) await(ctx context.Context, held string) (control.TokenFile, error) {
	for {
		d.mu.Lock()
		current, replaced := d.current, d.replaced
		d.mu.Unlock()
		if current.Edition != held {
			return current, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return control.TokenFile{}, ctx.Err()
		}
	}
}

// workerTokens is what a container that starts now gets.
func (b *yarnBackend) workerTokens() *credentials.Credentials {
	if proof := b.manifest.User.Proof; proof != nil {
		return proof.Credentials().ForWorkers()
	}
	return b.template.Credentials
}
