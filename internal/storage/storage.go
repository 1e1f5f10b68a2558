// Package storage reads and writes files, locally and on HDFS, by absolute path.
package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoopconf"
)

// Info describes a file or a folder.
type Info struct {
	Path    string
	Size    int64
	ModTime time.Time
	IsDir   bool
}

// Name is the last element of the path.
func (i Info) Name() string { return path.Base(i.Path) }

// A backend is one file system. Its paths have no scheme, and its errors match those of io/fs.
type backend interface {
	stat(name string) (fs.FileInfo, error)
	readDir(name string) ([]fs.FileInfo, error)
	open(name string, offset int64) (io.ReadCloser, error)
	// create fails if the file exists.
	create(name string) (io.WriteCloser, error)
	mkdirAll(name string, mode fs.FileMode) error
	// rename replaces a file or an empty folder, and fails on a folder that is not empty.
	rename(from, to string) error
	removeAll(name string) error
	// isTransient says whether trying again could help.
	isTransient(err error) bool
	close() error
}

// Store reaches every file system as one user. It connects to each when it is first used, and is
// safe for concurrent use.
type Store struct {
	access func() (Access, error)

	mu       sync.Mutex
	clusters map[string]backend
}

// Access is how to find HDFS, and who to be there.
type Access struct {
	Hadoop hadoopconf.Conf
	User   string
}

// New returns a store. It calls access when it first needs HDFS, so that local files can be read
// whatever the state of Hadoop's configuration.
func New(access func() (Access, error)) *Store {
	return &Store{access: sync.OnceValues(access), clusters: map[string]backend{}}
}

// Close drops the store's connections.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for _, cluster := range s.clusters {
		failures = append(failures, cluster.close())
	}
	clear(s.clusters)
	return errors.Join(failures...)
}

func (s *Store) locate(ctx context.Context, name string) (backend, string, error) {
	at := parse(name)
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case at.isLocal():
		return localBackend{}, at.path, nil
	case at.scheme == "file":
		return nil, "", fmt.Errorf("%s: a local path has three slashes, as in file:///%s%s", name, at.authority, at.path)
	case at.scheme != "hdfs":
		return nil, "", fmt.Errorf("%s: Treadle cannot reach %s:// paths; use a local or hdfs:// one", name, at.scheme)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clusters[at.authority] == nil {
		access, err := s.access()
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", name, err)
		}
		cluster, err := connectHDFS(access.Hadoop, at.authority, access.User)
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", name, err)
		}
		s.clusters[at.authority] = cluster
	}
	return s.clusters[at.authority], at.path, nil
}

// do runs an operation on the backend that holds name.
func (s *Store) do(ctx context.Context, verb, name string, operation func(backend, string) error) error {
	system, inner, err := s.locate(ctx, name)
	if err != nil {
		return err
	}
	if err := operation(system, inner); err != nil {
		return s.explain(verb, name, err)
	}
	return nil
}

// explain puts the whole path in an error.
func (s *Store) explain(verb, name string, err error) error {
	// An error about another file, such as the source of a copy, keeps that file's name.
	if pathError, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(pathError.Path, path.Dir(parse(name).path)) {
		err = pathError.Err
	}
	if errors.Is(err, fs.ErrPermission) && !IsLocal(name) {
		access, _ := s.access() // it has served to connect
		err = fmt.Errorf("%w for user %s", err, access.User)
	}
	return &fs.PathError{Op: "cannot " + verb, Path: name, Err: err}
}

func describe(name string, info fs.FileInfo) Info {
	return Info{Path: name, Size: info.Size(), ModTime: info.ModTime(), IsDir: info.IsDir()}
}

// Stat describes a file or folder.
func (s *Store) Stat(ctx context.Context, name string) (described Info, _ error) {
	err := s.do(ctx, "find", name, func(system backend, inner string) error {
		info, err := system.stat(inner)
		if err == nil {
			described = describe(name, info)
		}
		return err
	})
	return described, err
}

// List describes a folder's entries, in name order.
func (s *Store) List(ctx context.Context, folder string) (entries []Info, _ error) {
	err := s.do(ctx, "list", folder, func(system backend, inner string) error {
		infos, err := system.readDir(inner)
		prefix := strings.TrimSuffix(folder, "/") + "/"
		for _, info := range infos {
			entries = append(entries, describe(prefix+info.Name(), info))
		}
		return err
	})
	slices.SortFunc(entries, func(a, b Info) int { return strings.Compare(a.Path, b.Path) })
	return entries, err
}

// ReadFile returns a file's content.
func (s *Store) ReadFile(ctx context.Context, name string) ([]byte, error) {
	file, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// Write creates or replaces a file in an existing folder. Readers see all of it or none.
func (s *Store) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.do(ctx, "write", name, func(system backend, inner string) error {
		draft := draftBeside(inner)
		err := create(ctx, system, draft, content)
		if err == nil {
			err = system.rename(draft, inner)
		}
		if err != nil {
			_ = system.removeAll(draft) // the first error is the one to report
		}
		return err
	})
}

// WriteFile is Write for content that is at hand.
func (s *Store) WriteFile(ctx context.Context, name string, content []byte) error {
	return s.Write(ctx, name, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
}

// WriteOnce writes a file unless it exists, and never replaces one, even when writers race.
// The file is alone in its folder, which WriteOnce creates.
func (s *Store) WriteOnce(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.do(ctx, "write", name, func(system backend, inner string) error {
		if _, err := system.stat(inner); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// Renaming a file would replace a rival's. Renaming its folder fails instead.
		draft := draftBeside(path.Dir(inner))
		err := system.mkdirAll(draft, 0o700)
		if err == nil {
			err = create(ctx, system, path.Join(draft, path.Base(inner)), content)
		}
		if err == nil {
			err = system.rename(draft, path.Dir(inner))
		}
		if err != nil {
			_ = system.removeAll(draft) // the first error is the one to report
			if _, missing := system.stat(inner); missing == nil {
				return nil
			}
		}
		return err
	})
}

func draftBeside(name string) string {
	return path.Join(path.Dir(name), "."+path.Base(name)+"."+rand.Text()[:10]+".tmp")
}

func create(ctx context.Context, system backend, name string, content func(io.Writer) error) error {
	file, err := system.create(name)
	if err != nil {
		return err
	}
	if err := content(cancellableWriter{ctx, file}); err != nil {
		_ = file.Close() // the first error is the one to report
		return err
	}
	return file.Close()
}

type cancellableWriter struct {
	ctx  context.Context
	file io.Writer
}

func (w cancellableWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.file.Write(data)
}

// MakePrivateFolder creates a folder, if it is missing, that only its owner can enter.
func (s *Store) MakePrivateFolder(ctx context.Context, folder string) error {
	return s.do(ctx, "create", folder, func(system backend, inner string) error { return system.mkdirAll(inner, 0o700) })
}

// RemoveAll removes a file, or a folder with all that is in it. A missing one is no error.
func (s *Store) RemoveAll(ctx context.Context, name string) error {
	return s.do(ctx, "remove", name, backend.removeAll)
}
