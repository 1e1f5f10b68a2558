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

// A bucket is a flat set of objects. Each method but get retries after a passing fault.
type Bucket interface {
	Head(ctx context.Context, key string) (storage.Info, error)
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

// A Condition is what a put must find under its key. The zero one takes anything.
type Condition struct {
	Absent  bool
	Version string
}

type ListQuery struct {
	Prefix string
	// Delimiter is "/" to list one level, and "" to list all.
	Delimiter string
	Limit     int
	Token     string
	// After, if it is set, is a key below which nothing is wanted.
	After string
}

// A Page has keys as paths. A folder's ends in the delimiter.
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
