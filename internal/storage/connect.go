package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// connectTimeout is how long after its first attempt AwaitConnection may still start another.
const connectTimeout = 10 * time.Second

// A remote is the connection to one cluster or bucket. Each has a lock of its own, so that a slow connection to
// one holds up no other.
type remote struct {
	turn    chan struct{} // held while connecting
	backend Backend       // nil until connected; guarded by the store's mutex
}

// Close drops the store's connections.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for _, known := range s.remotes {
		if known.backend != nil {
			failures = append(failures, known.backend.Close())
			known.backend = nil
		}
	}
	return errors.Join(failures...)
}

// AwaitConnection connects to the file system of name, and gives a NameNode that is not there a few
// seconds to come back. The other methods try once, so that a wrong address fails at once.
func (s *Store) AwaitConnection(ctx context.Context, name string) error {
	start := time.Now()
	isTransient := func(err error) bool { return errors.Is(err, ErrNoNameNode) && time.Since(start) < connectTimeout }
	return Retry(ctx, isTransient, func() error {
		_, _, err := s.LocateTarget(ctx, name)
		return err
	})
}

// Locate returns the back end that holds a path, and the path within that back end. For a path in a mount table it
// returns the table itself, because what a pattern matches there may be on several file systems.
func (s *Store) Locate(ctx context.Context, name string) (Backend, string, error) {
	at := Parse(name)
	table, err := s.mountTable(at)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if table != nil {
		return mountedTree{s, table}, at.Path, nil
	}
	return s.reach(ctx, name, at)
}

// reach is like Locate, but does not look in any mount table.
func (s *Store) reach(ctx context.Context, name string, at Location) (Backend, string, error) {
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case at.IsLocal():
		return s.local, at.Path, nil
	case at.Scheme == "file":
		return nil, "", fmt.Errorf("%s: a local path has three slashes, as in file:///%s%s",
			name, at.Authority, at.Path)
	}
	if err := s.checkPath(at); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	system, err := s.connectOnce(ctx, Location{Scheme: at.Scheme, Authority: at.Authority})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	return system, at.Path, nil
}

func (s *Store) connectOnce(ctx context.Context, root Location) (Backend, error) {
	s.mu.Lock()
	if s.remotes[root] == nil {
		s.remotes[root] = &remote{turn: make(chan struct{}, 1)}
	}
	known := s.remotes[root]
	s.mu.Unlock()

	select {
	case known.turn <- struct{}{}:
		defer func() { <-known.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.mu.Lock()
	system := known.backend
	s.mu.Unlock()
	if system != nil {
		return system, nil
	}
	system, err := Interruptibly(ctx, func() (Backend, error) {
		return s.connect(ctx, root)
	}, func(late Backend) { _ = late.Close() })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known.backend = system
	return system, nil
}

// AwaitNameNodes makes the store wait for a configured NameNode that is down, as it otherwise does only for one
// that has answered before. It is for a job on a cluster, which may first need HDFS in the middle of an outage. It
// must come before any other call.
func (s *Store) AwaitNameNodes() { s.Network.AwaitsNameNodes = true }

func (s *Store) connect(ctx context.Context, root Location) (Backend, error) {
	if driver := s.driverOf(root); driver != nil {
		return driver.Connect(ctx, Endpoint{root.Scheme, root.Authority, s.access, s.Network})
	}
	known := "local"
	for i, driver := range s.drivers {
		if i == len(s.drivers)-1 {
			known += " or " + driver.Label
		} else {
			known += ", " + driver.Label
		}
	}
	return nil, fmt.Errorf("%s:// is not a file system that Treadle can reach; use a %s path", root.Scheme, known)
}

// driverOf returns nil for a local path, and for a scheme that no driver serves.
func (s *Store) driverOf(at Location) *Driver {
	for i := range s.drivers {
		if slices.Contains(s.drivers[i].Schemes, at.Scheme) {
			return &s.drivers[i]
		}
	}
	return nil
}

func (s *Store) checkPath(at Location) error {
	if driver := s.driverOf(at); driver != nil && driver.CheckPath != nil {
		return driver.CheckPath(at.Path)
	}
	return nil
}
