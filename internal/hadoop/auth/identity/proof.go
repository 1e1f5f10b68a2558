package identity

import (
	"sync"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
)

// Proof is what authenticates a user to a secure cluster: a Kerberos login, tokens, or both. It is safe for
// concurrent use.
type Proof struct {
	// Kerberos is nil for a process that has only tokens.
	Kerberos *kerberos.Login

	file string
	mu   sync.Mutex
	held credentials.Credentials
}

// ProofIn returns the proof in a container's token file.
func ProofIn(file string) (*Proof, error) {
	held, err := credentials.ReadFile(file)
	if err != nil {
		return nil, err
	}
	proof := &Proof{file: file, held: *held}
	if secret := held.Secrets[credentials.KeytabSecret]; secret != nil {
		proof.Kerberos, err = kerberos.Import(secret)
	}
	return proof, err
}

// Credentials returns the newest tokens, which the caller must not change. It looks at the token file
// again, since a job's runner keeps that current.
func (p *Proof) Credentials() credentials.Credentials {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stored, err := credentials.ReadFile(p.file); err == nil {
		p.held = p.held.With(*stored)
	}
	return p.held
}

// Add keeps those of the given tokens that are newer than the ones that the proof has.
func (p *Proof) Add(fresh credentials.Credentials) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held = p.held.With(fresh)
}
