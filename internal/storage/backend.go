package storage

import (
	"context"
	"io"
)

// A Driver says how to connect to one kind of remote storage. Package backends has the table of all drivers.
type Driver struct {
	// Schemes are the URL schemes that the driver serves. They are synonyms.
	Schemes []string
	// Label names the driver's paths in the message about an unknown scheme, as in "s3://".
	Label string
	// Connect is called when a store first uses a bucket or a cluster, and again at the next use if it fails.
	Connect func(ctx context.Context, to Endpoint) (Backend, error)

	// The other fields are optional.

	// IgnoresHadoop says that the driver's paths are never in a mount table, so Hadoop's configuration is not loaded.
	IgnoresHadoop bool
	// ReadsInParts says that a file comes sooner in many requests side by side than in one, as an object store's does.
	ReadsInParts bool
	// CheckPath refuses a path before any connection is made.
	CheckPath func(name string) error
	// Explain rewords the error of an operation on a path for the user.
	Explain func(access Access, name string, err error) error
	// IsSameSystem says whether two authorities name one file system. Without it they must be equal.
	IsSameSystem func(access Access, a, b string) bool
}

// An Endpoint is the bucket or cluster that a [Driver] is asked to connect to.
type Endpoint struct {
	// Scheme and Authority are the start of its paths.
	Scheme, Authority string
	// Access loads Hadoop's configuration and the user. A driver that can do without them ignores its error.
	Access  func() (Access, error)
	Network Network
}

// A Backend is one file system or bucket. It must be safe for concurrent use. The paths that it is given have no
// scheme or authority, and its errors must match those of io/fs.
//
// There is seldom a need to implement it directly. [Tree] implements it for a [FileSystem] with real folders, and
// bucket.Backend does so for an object store.
type Backend interface {
	// Stat describes a file or a folder. It leaves Path empty.
	Stat(ctx context.Context, name string) (Info, error)
	// Scan visits a folder's entries whose names start with prefix, in any order, with those names as Path.
	Scan(ctx context.Context, folder, prefix string, visit func(Info) error) error
	// Open reads a file from offset, and may stop after length bytes unless length is 0. It makes one attempt: the
	// store retries, and compares the section's version with the pin.
	Open(ctx context.Context, name string, offset, length int64, pin Pin) (Section, error)
	// Write creates or replaces a file. Readers see all of the new content or none of it.
	Write(ctx context.Context, name string, content func(io.Writer) error) error
	// WriteNew writes a file that is alone in its folder, and creates that folder. It fails if the file exists by the
	// time that the content is complete.
	WriteNew(ctx context.Context, name string, content func(io.Writer) error) error
	// AppendNew makes the first append, which creates the file in an existing folder. It fails with
	// [ErrConcurrentWriter] if another writer creates the file first.
	AppendNew(ctx context.Context, name string, content func(io.Writer) error) error
	// Extend adds to the end of an existing file. A back end that must write the whole file again gets the present
	// content from reopen.
	Extend(ctx context.Context, name string, reopen func() (io.ReadCloser, error), content func(io.Writer) error) error
	// MakeFolder creates a folder and its parents, if they are missing. Only its owner can enter a private one.
	MakeFolder(ctx context.Context, name string, private bool) error
	// Move renames a file or a folder, which moved describes.
	Move(ctx context.Context, from, to string, moved Info) error
	// Remove removes a file or an empty folder, which removed describes.
	Remove(ctx context.Context, name string, removed Info) error
	// RemoveAll removes a file, or a folder with all that is in it. A missing path is no error.
	RemoveAll(ctx context.Context, name string) error
	// IsTransient says whether trying again after this error could help.
	IsTransient(err error) bool
	// Close drops the connections.
	Close() error
}

// A FlatBackend is a Backend that can list all files below a folder at once, as an object store can. Packages list and
// watch use it to save requests.
type FlatBackend interface {
	Backend
	// Walk visits the files at any depth below a folder, by their paths within it, which start with prefix.
	Walk(ctx context.Context, folder, prefix string, visit func(Info) error) error
	// WalkAfter is like Walk, but visits only the paths that sort after the given one. It takes every empty object
	// for a file, even one that marks a folder.
	WalkAfter(ctx context.Context, folder, prefix, after string, visit func(Info) error) error
}

// A Section is a run of bytes from one version of a file, as [Backend.Open] returns it. Its reader must give io.EOF
// only after all of those bytes.
type Section struct {
	io.ReadCloser
	Version Version
	// Partial says that the file goes on after the section.
	Partial bool
	// FileEnd is how many bytes of the file can be read, if that can change within a version. Otherwise it is 0.
	FileEnd int64
	// IsBeingWritten says that an HDFS file is open, and so grows although its time stays the same.
	IsBeingWritten bool
	// Reopen is set by a back end that has looked up where this version is stored, and need not do so again.
	Reopen Reopener
	// MoveTo is set if the reader has all of the file, and can go to any offset at no cost.
	MoveTo func(offset int64) error
	// LocalBytes, if it is set, says how much of any range of the file is stored on this node.
	LocalBytes func(from, to int64) int64
}

// A Reopener is like [Backend.Open] for the version of an earlier section, whatever its name has led to since. It holds
// nothing that must be closed, and is safe for concurrent use. A [File] keeps it until it or one of its sections fails,
// and then opens the file by name again.
type Reopener func(ctx context.Context, offset, length int64, pin Pin) (Section, error)
