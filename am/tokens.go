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

// A tokenPublisher hands runners the job's newest tokens.
type tokenPublisher struct {
	proof *identity.Proof

	mu       sync.Mutex
	current  control.TokenFile
	replaced chan struct{}
}

// manageTokens renews and replaces the tokens of a job on a secure cluster, until ctx ends. It returns once
// containers can be started with them.
func (m *master) manageTokens(ctx context.Context) {
	if m.manifest.Local || m.manifest.User.Proof == nil {
		return
	}
	publisher := &tokenPublisher{proof: m.manifest.User.Proof, replaced: make(chan struct{})}
	publisher.publish()
	control.Handle(m.server, control.Tokens, publisher.await)
	m.manifest.Delegation().Keep(ctx, delegation.Callbacks{Warn: m.warn, Replaced: func(message string) {
		publisher.publish()
		m.record(history.Event{Time: time.Now(), Kind: history.Notice, Text: message})
	}})
}

func (p *tokenPublisher) publish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = control.TokenFile{Version: rand.Text(), Content: p.proof.Credentials().ForWorkers().Marshal()}
	close(p.replaced)
	p.replaced = make(chan struct{})
}

func (p *tokenPublisher) await(ctx context.Context, held string) (control.TokenFile, error) {
	for {
		p.mu.Lock()
		current, replaced := p.current, p.replaced
		p.mu.Unlock()
		if current.Version != held {
			return current, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return control.TokenFile{}, ctx.Err()
		}
	}
}

// workerTokens returns the tokens for a container that starts now.
func (b *yarnBackend) workerTokens() *credentials.Credentials {
	if proof := b.manifest.User.Proof; proof != nil {
		return proof.Credentials().ForWorkers()
	}
	return b.template.Credentials
}
