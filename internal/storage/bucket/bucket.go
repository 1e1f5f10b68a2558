// Package bucket is what the back ends for object stores share. A store's package, such as s3 or gcs, implements the
// small interface [Bucket]. [Backend] then adds folders, ranged reads, appends and renames to it. The rest of this
// package helps such a client with HTTP: errors, timeouts and checks of its settings.
package bucket

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A Bucket is a flat set of objects, and is all that the client of an object store must implement. Each method but
// Get retries after a transient fault; see [storage.Retry]. A server's refusal must be a [*StatusError].
type Bucket interface {
	// Head describes an object, or fails with fs.ErrNotExist.
	Head(ctx context.Context, key string) (storage.Info, error)
	// ListPage returns one page of the keys that a query matches.
	ListPage(ctx context.Context, query ListQuery) (Page, error)
	// Get takes the value of a Range header.
	Get(ctx context.Context, key, byteRange string) (Download, error)
	// Version is the object's ETag or generation.
	Version(ctx context.Context, key string) (string, error)
	// Put stores nothing if content fails, or if the condition does not hold.
	Put(ctx context.Context, key string, content io.Reader, only Condition) error
	// Copy has the server copy an object of that size.
	Copy(ctx context.Context, from, to string, size int64) error
	// Delete takes at most a page of keys, which may be missing.
	Delete(ctx context.Context, keys []string) error
	Close() error
}

// A Condition says what a Put must find under its key: no object, or one version. The zero Condition accepts
// anything.
type Condition struct {
	Absent  bool
	Version string
}

// A ListQuery asks for one page of the keys that start with Prefix.
type ListQuery struct {
	Prefix string
	// Delimiter is "/" to list one level, and "" to list all.
	Delimiter string
	Limit     int
	// Token is the Next of the page before, or "" for the first page.
	Token string
	// After, if it is set, asks only for the keys that sort after it. A server may also return that key itself.
	After string
}

// A Page is a part of a listing. Its entries have keys as their paths, and a folder's key ends in the delimiter.
type Page struct {
	Entries []storage.Info
	Next    string // "" on the last page
}

// CheckName refuses the authority of a path if it cannot be a bucket's name.
func CheckName(to storage.Endpoint) error {
	if to.Authority == "" || list.IsPattern(to.Authority) || strings.ContainsAny(to.Authority, ":@ ") {
		return fmt.Errorf(
			"the path must start with one bucket's name, as in %s://BUCKET/PATH, with no pattern, host or key in it",
			to.Scheme)
	}
	return nil
}
