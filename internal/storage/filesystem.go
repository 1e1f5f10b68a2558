package storage

import (
	"context"
	"io"
	"io/fs"
	"time"
)

// A FileSystem has real folders, and renames atomically. [Tree] makes a [Backend] of it.
type FileSystem interface {
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	// ReadDir visits a folder's entries in any order.
	ReadDir(ctx context.Context, name string, visit func(fs.FileInfo) error) error
	// Open is [Backend.Open].
	Open(ctx context.Context, name string, offset, length int64, pin Pin) (Section, error)
	// Fingerprint identifies the version of a folder's entry, which Stat or ReadDir has described.
	Fingerprint(folder string, info fs.FileInfo) Fingerprint
	// Create opens a new file for writing. It fails if the file exists.
	Create(ctx context.Context, name string) (io.WriteCloser, error)
	// OpenAppend opens a file for writing at its end.
	OpenAppend(ctx context.Context, name string) (io.WriteCloser, error)
	// IsClosed is false while a file is known to have a writer. Where that is not certain, rest is how long the file
	// must also have stayed unchanged to count as complete, which is [RestTime] at most.
	IsClosed(ctx context.Context, name string) (isClosed bool, rest time.Duration, _ error)
	// MkdirAll creates a folder and its parents. It applies the umask to mode.
	MkdirAll(ctx context.Context, name string, mode fs.FileMode) error
	// Rename replaces a file or an empty folder, and fails on a folder that is not empty.
	Rename(ctx context.Context, from, to string) error
	// RenameNew renames a file, and fails with fs.ErrExist if the name is taken.
	RenameNew(ctx context.Context, from, to string) error
	// Remove fails on a folder that is not empty.
	Remove(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	Chmod(ctx context.Context, name string, mode fs.FileMode) error
	// Ownership says who can change a file, a folder or a link. It does not follow the link.
	Ownership(ctx context.Context, name string) (Ownership, error)
	// Trust says who may control a folder without being a risk to the user.
	Trust(ctx context.Context) (Trust, error)
	// IsTransient says whether trying again after this error could help.
	IsTransient(err error) bool
	// IsUnreachable says whether an error means that this file system's server has not answered.
	IsUnreachable(err error) bool
	Close() error
}

// RestTime is the longest that a file must stay unchanged before it counts as complete.
const RestTime = time.Second

// A SortedLister is a FileSystem that lists in name order, and can start anywhere. Package watch uses it to find the
// new files of a large folder cheaply.
type SortedLister interface {
	// ListAfter visits the entries of a folder whose names sort after the given one.
	ListAfter(ctx context.Context, folder, after string, visit func(fs.FileInfo) error) error
	// CountEntries returns the number of entries in a folder that Stat has described.
	CountEntries(folder fs.FileInfo) int
}

// A NameLister is a FileSystem that lists bare names much faster than it describes entries. Package watch uses it as
// it does a [SortedLister].
type NameLister interface {
	ListNames(ctx context.Context, folder string) ([]string, error)
}
