package storage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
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

// Store reaches every file system as one user. It connects to each when it is first used, and is
// safe for concurrent use.
type Store struct {
	// Network may be changed before the store is first used.
	Network Network

	local   Backend
	drivers []Driver
	access  func() (Access, error)

	mu      sync.Mutex
	remotes map[Location]*remote
	// tables caches the results of mountTable, by scheme and authority.
	tables sync.Map

	prefetcher prefetcher
}

// New returns a store for the local disk and the drivers' schemes. Programs call backends.NewStore instead, and tests
// that need only local files call local.NewStore.
//
// The store calls access, which may be nil, when it first needs HDFS or S3. Only HDFS fails if access does, so other
// files can be read whatever the state of Hadoop's configuration.
func New(local Backend, drivers []Driver, access func() (Access, error)) *Store {
	if access == nil {
		access = func() (Access, error) { return Access{}, nil }
	}
	return &Store{
		Network: defaultNetwork(),
		local:   local,
		drivers: drivers,
		access:  sync.OnceValues(access),
		remotes: map[Location]*remote{},
	}
}

// Do runs an operation on the back end that holds a path, and gives it the path within that back end. An error
// comes back as "cannot VERB PATH: …". Only packages that need more than the store's own methods call it.
func (s *Store) Do(ctx context.Context, verb, name string, operation func(Backend, string) error) error {
	system, inner, err := s.LocateTarget(ctx, name)
	if err != nil {
		return err
	}
	if err := operation(system, inner); err != nil {
		return s.explain(verb, name, err)
	}
	return nil
}

// Stat describes a file or folder.
func (s *Store) Stat(ctx context.Context, name string) (described Info, _ error) {
	err := s.Do(ctx, "find", name, func(system Backend, inner string) (err error) {
		described, err = system.Stat(ctx, inner)
		if err == nil {
			described.Path = name
		}
		return err
	})
	return described, err
}

// List describes a folder's entries, in name order.
func (s *Store) List(ctx context.Context, folder string) (entries []Info, _ error) {
	if err := s.Scan(ctx, folder, appendTo(&entries)); err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b Info) int { return strings.Compare(a.Path, b.Path) })
	return entries, nil
}

// Scan visits a folder's entries in any order, and holds about a page of them at a time.
func (s *Store) Scan(ctx context.Context, folder string, visit func(Info) error) error {
	return s.ScanPrefix(ctx, folder, "", func(entry Info) error {
		// A bucket can have such names, but a path with one would lead somewhere else.
		if entry.Path == "" || entry.Path == "." || entry.Path == ".." {
			return nil
		}
		entry.Path = Child(folder, entry.Path)
		return visit(entry)
	})
}

// ScanPrefix visits a folder's entries whose names start with prefix, with those names as Path. It returns an
// error of visit unchanged.
func (s *Store) ScanPrefix(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	var stopped error
	err := s.Do(ctx, "list", folder, func(system Backend, inner string) error {
		return system.Scan(ctx, inner, prefix, func(entry Info) error {
			stopped = visit(entry)
			return stopped
		})
	})
	return cmp.Or(stopped, err)
}

func appendTo(entries *[]Info) func(Info) error {
	return func(entry Info) error {
		*entries = append(*entries, entry)
		return nil
	}
}

// ReadFile returns a file's content. It makes one request, so that a file which is often replaced can still be read.
func (s *Store) ReadFile(ctx context.Context, name string) ([]byte, error) {
	file := s.File(name, Pin{}).newReader(ctx, 0, 0)
	if err := file.open(); err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// Write creates or replaces a file in an existing folder. Readers see all of it or none.
// Until then it has no name, or one that starts with a dot.
func (s *Store) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.Do(ctx, "write", name, func(system Backend, inner string) error {
		return system.Write(ctx, inner, content)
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
	return s.Do(ctx, "write", name, func(system Backend, inner string) error {
		if _, err := system.Stat(ctx, inner); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		err := system.WriteNew(ctx, inner, content)
		if err != nil {
			if _, missing := system.Stat(ctx, inner); missing == nil {
				return nil
			}
		}
		return err
	})
}

// MakeFolder creates a folder and its parents, if they are missing, with the permissions that the
// umask leaves, or that a default ACL gives. On HDFS the umask is fs.permissions.umask-mode.
func (s *Store) MakeFolder(ctx context.Context, folder string) error {
	return s.Do(ctx, "create", folder, func(system Backend, inner string) error {
		return system.MakeFolder(ctx, inner, false)
	})
}

// MakePrivateFolder creates a folder, if it is missing, that only its owner can enter. In a bucket,
// the bucket's own policy says who can.
func (s *Store) MakePrivateFolder(ctx context.Context, folder string) error {
	return s.Do(ctx, "create", folder, func(system Backend, inner string) error {
		return system.MakeFolder(ctx, inner, true)
	})
}

// Remove removes a file, or an empty folder.
func (s *Store) Remove(ctx context.Context, name string) error {
	return s.Do(ctx, "remove", name, func(system Backend, inner string) error {
		removed, err := system.Stat(ctx, inner)
		if err := cmp.Or(err, s.checkUnmounted(name)); err != nil {
			return err
		}
		return system.Remove(ctx, inner, removed)
	})
}

// RemoveAll removes a file, or a folder with all that is in it. A missing one is no error.
func (s *Store) RemoveAll(ctx context.Context, name string) error {
	return s.Do(ctx, "remove", name, func(system Backend, inner string) error {
		if err := s.checkUnmounted(name); err != nil {
			return err
		}
		return system.RemoveAll(ctx, inner)
	})
}
