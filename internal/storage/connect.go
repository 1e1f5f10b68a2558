package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// connectPatience is how long after the first try at a NameNode another may start.
const connectPatience = 10 * time.Second

// A remote is a cluster or a bucket. A slow connection to one holds up no other.
type remote struct {
	turn    chan struct{} // held while connecting
	backend backend       // nil until connected; guarded by the store's mutex
}

// Close drops the store's connections.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for _, known := range s.remotes {
		if known.backend != nil {
			failures = append(failures, known.backend.close())
			known.backend = nil
		}
	}
	return errors.Join(failures...)
}

// AwaitConnection connects to the file system of name, and gives a NameNode that is not there a few
// seconds to come back. The other methods try once, so that a wrong address fails at once.
func (s *Store) AwaitConnection(ctx context.Context, name string) error {
	start := time.Now()
	mayPass := func(err error) bool { return errors.Is(err, errNoNameNode) && time.Since(start) < connectPatience }
	return retry(ctx, mayPass, func() error {
		_, _, err := s.locateTarget(ctx, name)
		return err
	})
}

// locate returns the backend that holds name, and the path within it. What a pattern in a mount table
// matches may be on several file systems, so there it is the table.
func (s *Store) locate(ctx context.Context, name string) (backend, string, error) {
	at := parse(name)
	table, err := s.mountTable(at)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if table != nil {
		return mountedTree{s, table}, at.path, nil
	}
	return s.reach(ctx, name, at)
}

// reach is locate for a place that is not looked up in any mount table.
func (s *Store) reach(ctx context.Context, name string, at location) (backend, string, error) {
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case at.isLocal():
		return treeBackend{localDisk{}}, at.path, nil
	case at.scheme == "hdfs" && isRawPath(at.path):
		return nil, "", fmt.Errorf("%s: %w", name, errRawPath)
	case at.scheme == "file":
		return nil, "", fmt.Errorf("%s: a local path has three slashes, as in file:///%s%s",
			name, at.authority, at.path)
	}
	system, err := s.connectOnce(ctx, location{scheme: at.scheme, authority: at.authority})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	return system, at.path, nil
}

func (s *Store) connectOnce(ctx context.Context, root location) (backend, error) {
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
	system, err := interruptibly(ctx, func() (backend, error) {
		return s.connect(ctx, root)
	}, func(late backend) { _ = late.close() })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known.backend = system
	return system, nil
}

func (s *Store) connect(ctx context.Context, root location) (backend, error) {
	switch root.scheme {
	case "hdfs":
		access, err := s.access()
		if err != nil {
			return nil, err
		}
		return connectHDFS(ctx, access, root.authority, s.network)
	case "s3", "s3a", "s3n":
		if err := checkBucketName(root); err != nil {
			return nil, err
		}
		access, _ := s.access() // S3 needs no Hadoop
		return connectS3(ctx, access.Hadoop, root.authority, s.network)
	case "gs":
		if err := checkBucketName(root); err != nil {
			return nil, err
		}
		return connectGCS(ctx, root.authority, s.network)
	}
	return nil,
		fmt.Errorf("%s:// is not a file system that Treadle can reach; use a local, hdfs://, viewfs://, s3:// or gs:// path", root.scheme)
}

func checkBucketName(root location) error {
	if root.authority == "" || strings.ContainsAny(root.authority, globCharacters+":@ ") {
		return fmt.Errorf(
			"the path must start with one bucket's name, as in %s://BUCKET/PATH, with no pattern, host or key in it",
			root.scheme)
	}
	return nil
}
