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
	"syscall"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

var errMountTable = fmt.Errorf("the mount table fixes what is there; use a path below a mount point: %w",
	fs.ErrPermission)

type tableLookup struct {
	table *hadoopconf.MountTable
	err   error
}

// mountTable returns the mount table that a location is in, or nil if the location names its file system directly.
func (s *Store) mountTable(at Location) (*hadoopconf.MountTable, error) {
	if driver := s.driverOf(at); at.IsLocal() || driver != nil && driver.IgnoresHadoop {
		return nil, nil
	}
	root := Location{Scheme: at.Scheme, Authority: at.Authority}
	known, isKnown := s.tables.Load(root)
	if !isKnown {
		var found tableLookup
		if access, err := s.access(); err == nil {
			found.table, found.err = access.Hadoop.MountTable(at.Scheme, at.Authority)
		} else if at.Scheme == "viewfs" {
			found.err = err
		}
		known, _ = s.tables.LoadOrStore(root, found)
	}
	return known.(tableLookup).table, known.(tableLookup).err
}

// A mountedPath has been looked up in its mount table.
type mountedPath struct {
	table *hadoopconf.MountTable // nil if it has none
	path  string
	mount hadoopconf.Mount
	// target is where the mount leads, unless hasTarget is false.
	target    Location
	hasTarget bool
}

func lookUp(table *hadoopconf.MountTable, name string) mountedPath {
	mount, isMounted := table.Find(name)
	target := Location{mount.Scheme, mount.Authority, path.Join(mount.Path, strings.TrimPrefix(name, mount.Point))}
	return mountedPath{table, name, mount, target, isMounted && mount.Refusal == nil}
}

func (s *Store) lookUp(name string) (mountedPath, error) {
	at := Parse(name)
	table, err := s.mountTable(at)
	if table == nil {
		return mountedPath{target: at, hasTarget: true}, err
	}
	return lookUp(table, at.Path), nil
}

// holdsMounts says that the path is a folder whose entries come from the table, at least in part.
func (m mountedPath) holdsMounts() bool { return m.table != nil && len(m.table.NamesIn(m.path)) > 0 }

// Target returns the path that a mount table leads to. It returns any other path unchanged.
func (s *Store) Target(name string) string {
	if found, _ := s.lookUp(name); found.table != nil && found.hasTarget { // whoever opens the path reports an error
		return found.target.String()
	}
	return name
}

// PortableURL names a file for a reader that may lack the mount table.
func (s *Store) PortableURL(name string) string {
	// Under an overloaded scheme, that reader would look the target up in turn.
	if target := s.Target(name); s.Target(target) == target {
		name = target
	}
	return URL(name)
}

// LocateTarget is like Locate, but follows a mount, unless the path is a folder that has further mount points
// below it.
func (s *Store) LocateTarget(ctx context.Context, name string) (Backend, string, error) {
	found, err := s.lookUp(name)
	err = cmp.Or(err, found.mount.Refusal)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if !found.hasTarget || found.holdsMounts() {
		return mountedTree{s, found.table}, found.path, nil
	}
	return s.reach(ctx, name, found.target)
}

// checkUnmounted keeps a mount point from being removed or renamed, which would do that to its target.
func (s *Store) checkUnmounted(name string) error {
	if found, _ := s.lookUp(name); found.table != nil && (found.mount.Point == found.path || found.holdsMounts()) {
		return errMountTable
	}
	return nil
}

func (s *Store) checkMountsAllowRename(from, to string) error {
	source, _ := s.lookUp(from) // it has already been looked up
	target, err := s.lookUp(to)
	if err := cmp.Or(s.checkUnmounted(from), err, target.mount.Refusal, s.checkUnmounted(to)); err != nil {
		return err
	}
	if !target.hasTarget {
		return fmt.Errorf("to %s: %w", to, errMountTable)
	}
	if source.table == nil || target.table == nil || source.mount == target.mount {
		return nil
	}
	access, _ := s.access() // it has already served to find the tables
	source.mount.Point = target.mount.Point
	if strategy := access.Hadoop.Get("fs.viewfs.rename.strategy"); strategy == "SAME_FILESYSTEM_ACROSS_MOUNTPOINT" ||
		strategy == "SAME_TARGET_URI_ACROSS_MOUNTPOINT" && source.mount == target.mount {
		return nil
	}
	return fmt.Errorf("%s is below another mount point; copy the file instead: %w", to, errors.ErrUnsupported)
}

// A mountedTree is the [Backend] for the paths of a mount table that no single mount serves: the folders that lead
// to mount points, and the paths that lead nowhere.
type mountedTree struct {
	store *Store
	table *hadoopconf.MountTable
}

func (m mountedTree) missing() error {
	return fmt.Errorf("no link of the mount table %q covers it: %w", m.table.Name, fs.ErrNotExist)
}

func (m mountedTree) Stat(_ context.Context, name string) (Info, error) {
	if !lookUp(m.table, name).holdsMounts() {
		return Info{}, m.missing()
	}
	return Info{IsDir: true}, nil
}

func (m mountedTree) Scan(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	names := m.table.NamesIn(folder)
	if len(names) == 0 {
		return m.missing()
	}
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if entry, exists := m.describe(ctx, path.Join(folder, name)); exists {
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	beneath := lookUp(m.table, folder)
	if !beneath.hasTarget {
		return ctx.Err()
	}
	system, inner, err := m.store.reach(ctx, beneath.target.String(), beneath.target)
	if err != nil {
		return err
	}
	if info, err := system.Stat(ctx, inner); err != nil || !info.IsDir {
		return IgnoreMissing(err)
	}
	return system.Scan(ctx, inner, prefix, func(entry Info) error {
		if slices.Contains(names, entry.Path) { // a mount hides it
			return nil
		}
		return visit(entry)
	})
}

// describe returns the entry for a mount point. It reports a target that cannot be reached as a folder, so that
// listing its parent works and only going into it fails.
func (m mountedTree) describe(ctx context.Context, name string) (_ Info, exists bool) {
	entry := Info{IsDir: true}
	if found := lookUp(m.table, name); found.hasTarget && !found.holdsMounts() {
		if system, inner, err := m.store.reach(ctx, name, found.target); err == nil {
			if info, err := system.Stat(ctx, inner); err == nil {
				entry = info
			} else if errors.Is(err, fs.ErrNotExist) {
				return Info{}, false
			}
		}
	}
	entry.Path = path.Base(name)
	return entry, true
}

func (m mountedTree) Open(ctx context.Context, name string, _, _ int64, _ Pin) (Section, error) {
	_, err := m.Stat(ctx, name)
	return Section{}, cmp.Or(err, ErrIsFolder)
}

func (m mountedTree) MakeFolder(ctx context.Context, name string, _ bool) error {
	if _, err := m.Stat(ctx, name); err != nil {
		return errMountTable
	}
	return nil
}

func (mountedTree) Write(context.Context, string, func(io.Writer) error) error { return errMountTable }

func (mountedTree) WriteNew(context.Context, string, func(io.Writer) error) error {
	return errMountTable
}

func (mountedTree) AppendNew(context.Context, string, func(io.Writer) error) error {
	return errMountTable
}

func (mountedTree) Extend(context.Context, string, func() (io.ReadCloser, error), func(io.Writer) error) error {
	return errMountTable
}

func (mountedTree) Move(context.Context, string, string, Info) error { return errMountTable }
func (mountedTree) Remove(context.Context, string, Info) error       { return errMountTable }
func (mountedTree) Close() error                                     { return nil }

// RemoveAll is reached only for a path that leads nowhere.
func (mountedTree) RemoveAll(context.Context, string) error { return nil }

// IsTransient is asked about the errors of any mount.
func (mountedTree) IsTransient(err error) bool {
	return IgnoreMissing(err) != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrInvalid) &&
		!errors.Is(err, syscall.ENOTDIR)
}
