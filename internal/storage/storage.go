// Package storage reads and writes files by absolute path: locally, on HDFS, on S3 and on GCS,
// and through the mount tables of viewfs.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// Info describes a file or a folder.
type Info struct {
	Path        string
	Size        int64
	ModTime     time.Time
	IsDir       bool
	Fingerprint Fingerprint
}

// Name is the last element of the path.
func (i Info) Name() string { return path.Base(i.Path) }

// A backend is one file system or bucket. Its paths have no scheme, and its errors match those of io/fs.
type backend interface {
	// stat leaves Path empty.
	stat(ctx context.Context, name string) (Info, error)
	// scan visits the entries whose names start with prefix, in any order, with those names as Path.
	scan(ctx context.Context, folder, prefix string, visit func(Info) error) error
	// open may stop after length bytes, unless that is 0. It is tried once. The caller checks the pin.
	open(ctx context.Context, name string, offset, length int64, pin Pin) (section, error)
	write(ctx context.Context, name string, content func(io.Writer) error) error
	// writeNew fails if the file exists by the time that it is complete.
	writeNew(ctx context.Context, name string, content func(io.Writer) error) error
	makeFolder(ctx context.Context, name string, private bool) error
	// move renames a file or a folder, which moved describes.
	move(ctx context.Context, from, to string, moved Info) error
	// remove takes a file or an empty folder, which removed describes.
	remove(ctx context.Context, name string, removed Info) error
	removeAll(ctx context.Context, name string) error
	// isTransient says whether trying again could help.
	isTransient(err error) bool
	close() error
}

// Store reaches every file system as one user. It connects to each when it is first used, and is
// safe for concurrent use.
type Store struct {
	access  func() (Access, error)
	network network

	mu      sync.Mutex
	remotes map[location]*remote
	// tables has the answer of mountTable, by the start of a path.
	tables sync.Map
}

// Access is how to find HDFS, and who to be there.
type Access struct {
	Hadoop hadoopconf.Conf
	User   string
	// Proof is nil unless the cluster is secure, and RealUser is empty unless User is a proxy user there.
	Proof    *identity.Proof
	RealUser string
	// Base is the folder on the default file system that a job on YARN takes relative paths from, and otherwise empty.
	Base string
}

// New returns a store. It calls access when it first needs HDFS or S3, and only HDFS minds its
// failure, so that other files can be read whatever the state of Hadoop's configuration.
func New(access func() (Access, error)) *Store {
	if access == nil {
		access = func() (Access, error) { return Access{}, nil }
	}
	return &Store{access: sync.OnceValues(access), network: defaultNetwork(), remotes: map[location]*remote{}}
}

// do runs an operation on the backend that holds name.
func (s *Store) do(ctx context.Context, verb, name string, operation func(backend, string) error) error {
	system, inner, err := s.locateTarget(ctx, name)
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
	at := parse(s.Target(name))
	// An error about another file, such as the source of a copy, keeps that file's name.
	if pathError, ok := errors.AsType[*fs.PathError](err); ok && (at.isLocal() || at.scheme == "hdfs") &&
		strings.HasPrefix(pathError.Path, path.Dir(at.path)) {
		err = pathError.Err
	}
	if at.scheme == "hdfs" {
		err = explainBadPath(at.path, err)
	}
	_, isExposed := errors.AsType[*ExposedError](err)
	if errors.Is(err, fs.ErrPermission) && !isExposed && at.scheme == "hdfs" {
		access, _ := s.access() // it has served to connect
		err = fmt.Errorf("%w for user %s", err, access.User)
	}
	return &fs.PathError{Op: "cannot " + verb, Path: name, Err: err}
}

// Stat describes a file or folder.
func (s *Store) Stat(ctx context.Context, name string) (described Info, _ error) {
	err := s.do(ctx, "find", name, func(system backend, inner string) (err error) {
		described, err = system.stat(ctx, inner)
		if err == nil {
			described.Path = name
		}
		return err
	})
	return described, err
}

// List describes a folder's entries, in name order.
func (s *Store) List(ctx context.Context, folder string) (entries []Info, _ error) {
	if err := s.Scan(ctx, folder, gather(&entries)); err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b Info) int { return strings.Compare(a.Path, b.Path) })
	return entries, nil
}

// Scan visits a folder's entries in any order, and holds about a page of them at a time.
func (s *Store) Scan(ctx context.Context, folder string, visit func(Info) error) error {
	return s.scan(ctx, folder, "", func(entry Info) error {
		// A bucket can have such names, but a path with one would lead somewhere else.
		if entry.Path == "" || entry.Path == "." || entry.Path == ".." {
			return nil
		}
		entry.Path = child(folder, entry.Path)
		return visit(entry)
	})
}

// scan passes on the error of visit as it is.
func (s *Store) scan(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	var stopped error
	err := s.do(ctx, "list", folder, func(system backend, inner string) error {
		return system.scan(ctx, inner, prefix, func(entry Info) error {
			stopped = visit(entry)
			return stopped
		})
	})
	return cmp.Or(stopped, err)
}

func gather(entries *[]Info) func(Info) error {
	return func(entry Info) error {
		*entries = append(*entries, entry)
		return nil
	}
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
// Until then it has no name, or one that starts with a dot.
func (s *Store) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.do(ctx, "write", name, func(system backend, inner string) error {
		return system.write(ctx, inner, content)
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
		if _, err := system.stat(ctx, inner); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		err := system.writeNew(ctx, inner, content)
		if err != nil {
			if _, missing := system.stat(ctx, inner); missing == nil {
				return nil
			}
		}
		return err
	})
}

// MakeFolder creates a folder and its parents, if they are missing, with the permissions that the
// umask leaves, or that a default ACL gives. On HDFS the umask is fs.permissions.umask-mode.
func (s *Store) MakeFolder(ctx context.Context, folder string) error {
	return s.do(ctx, "create", folder, func(system backend, inner string) error {
		return system.makeFolder(ctx, inner, false)
	})
}

// MakePrivateFolder creates a folder, if it is missing, that only its owner can enter. In a bucket,
// the bucket's own policy says who can.
func (s *Store) MakePrivateFolder(ctx context.Context, folder string) error {
	return s.do(ctx, "create", folder, func(system backend, inner string) error {
		return system.makeFolder(ctx, inner, true)
	})
}

// Remove removes a file, or an empty folder.
func (s *Store) Remove(ctx context.Context, name string) error {
	return s.do(ctx, "remove", name, func(system backend, inner string) error {
		removed, err := system.stat(ctx, inner)
		if err := cmp.Or(err, s.checkUnmounted(name)); err != nil {
			return err
		}
		return system.remove(ctx, inner, removed)
	})
}

// RemoveAll removes a file, or a folder with all that is in it. A missing one is no error.
func (s *Store) RemoveAll(ctx context.Context, name string) error {
	return s.do(ctx, "remove", name, func(system backend, inner string) error {
		if err := s.checkUnmounted(name); err != nil {
			return err
		}
		return system.removeAll(ctx, inner)
	})
}
