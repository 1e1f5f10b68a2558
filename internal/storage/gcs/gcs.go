// Package gcs is the storage back end for Google Cloud Storage. It implements [bucket.Bucket] with the JSON API's
// client. Start reading at [Driver].
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/googleapi"
	api "google.golang.org/api/storage/v1"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

const deniedAdvice = "check which Google credentials are in use, " +
	"and that they have roles/storage.objectViewer here, or to write roles/storage.objectUser"

// A client implements [bucket.Bucket] for one GCS bucket.
type client struct {
	name, server string
	objects      *api.ObjectsService
	transport    *http.Transport
	idleTimeout  time.Duration
}

func (b *client) call(ctx context.Context, request func() error) error {
	return storage.Retry(ctx, bucket.IsTransient, func() error { return b.translate(request()) })
}

func (b *client) translate(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if failure, ok := errors.AsType[*bucket.StatusError](err); ok {
			return failure
		}
		return fmt.Errorf("the connection to %s failed: %w", b.server, failed.Err)
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	failure := bucket.NewStatusError(b.server, answer.Code, cmp.Or(answer.Message, answer.Body))
	switch answer.Code {
	case http.StatusNotFound:
		return failure.AsMissing()
	case http.StatusUnauthorized, http.StatusForbidden:
		return failure.AsDenied(deniedAdvice)
	}
	return failure
}

// asMissingBucket is for a request that needs no object to exist, so that "not found" can only mean the bucket.
func (b *client) asMissingBucket(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return bucket.NewStatusError(b.server, http.StatusNotFound, "").AsNoBucket(b.name, b.server)
	}
	return err
}

func describeObject(object *api.Object) storage.Info {
	updated, _ := time.Parse(time.RFC3339, object.Updated) // if it is missing, so is ModTime
	return storage.Info{
		Path:        object.Name,
		Size:        int64(object.Size),
		ModTime:     updated,
		Fingerprint: storage.Fingerprint{ID: uint64(object.Generation)},
	}
}

func (b *client) Head(ctx context.Context, key string) (info storage.Info, _ error) {
	err := b.call(ctx, func() error {
		object, err := b.objects.Get(b.name, key).Fields("size", "updated", "generation").Context(ctx).Do()
		if err == nil {
			info = describeObject(object)
		}
		return err
	})
	return info, err
}

func (b *client) Version(ctx context.Context, key string) (generation string, _ error) {
	err := b.call(ctx, func() error {
		object, err := b.objects.Get(b.name, key).Fields("generation").Context(ctx).Do()
		if err == nil {
			generation = strconv.FormatInt(object.Generation, 10)
		}
		return err
	})
	return generation, err
}

func (b *client) ListPage(ctx context.Context, query bucket.ListQuery) (bucket.Page, error) {
	request := b.objects.List(b.name).Prefix(query.Prefix).MaxResults(int64(query.Limit)).
		Fields("nextPageToken", "prefixes", "items(name,size,updated,generation)").Context(ctx)
	if query.Delimiter != "" {
		request.Delimiter(query.Delimiter)
	}
	if query.After != "" {
		request.StartOffset(query.After)
	}
	if query.Token != "" {
		request.PageToken(query.Token)
	}
	var output *api.Objects
	if err := b.call(ctx, func() (err error) {
		output, err = request.Do()
		return err
	}); err != nil {
		return bucket.Page{}, b.asMissingBucket(err)
	}
	listed := bucket.Page{Next: output.NextPageToken}
	for _, object := range output.Items {
		listed.Entries = append(listed.Entries, describeObject(object))
	}
	for _, folder := range output.Prefixes {
		listed.Entries = append(listed.Entries, storage.Info{Path: folder, IsDir: true})
	}
	return listed, nil
}

func (b *client) Get(ctx context.Context, key, byteRange string) (bucket.Download, error) {
	request := b.objects.Get(b.name, key).Context(ctx)
	request.Header().Set("Range", byteRange)
	response, err := request.Download()
	if err != nil {
		return bucket.Download{}, b.translate(err)
	}
	header := response.Header
	sent := cmp.Or(header.Get("Content-Encoding"), "identity")
	if stored := header.Get("X-Goog-Stored-Content-Encoding"); stored != "" && stored != sent {
		_ = response.Body.Close() // nothing was read
		return bucket.Download{}, bucket.NewStatusError(b.server, response.StatusCode,
			fmt.Sprintf("with the encoding %s instead of the stored %s; is a proxy rewriting its answers?",
				sent, stored))
	}
	// A header that is missing leaves its part of the version unknown.
	generation, _ := strconv.ParseUint(header.Get("X-Goog-Generation"), 10, 64)
	modified, _ := http.ParseTime(header.Get("Last-Modified"))
	return bucket.Download{
		Body: response.Body, ContentRange: header.Get("Content-Range"), Length: response.ContentLength,
		Version: bucket.ObjectVersion(generation, modified),
	}, nil
}

func (b *client) Put(ctx context.Context, key string, content io.Reader, only bucket.Condition) error {
	// The library repeats a request for as long as this allows, and reports each success as nil.
	failures := 0
	shouldRetry := func(err error) bool {
		if err == nil {
			failures = 0
			return false
		}
		failures++
		return failures <= storage.Retries && bucket.IsTransient(b.translate(err))
	}
	request := b.objects.Insert(b.name, &api.Object{Name: key}).Fields("name").Context(ctx).WithRetry(nil, shouldRetry).
		Media(content, googleapi.ContentType("application/octet-stream"), googleapi.ChunkSize(bucket.PartBytes),
			googleapi.ChunkRetryDeadline((storage.Retries+1)*b.idleTimeout), googleapi.EnableAutoChecksum())
	if only != (bucket.Condition{}) {
		generation, _ := strconv.ParseInt(only.Version, 10, 64) // 0 stands for no object
		request.IfGenerationMatch(generation)
	}
	_, err := request.Do()
	return b.asMissingBucket(b.translate(err))
}

func (b *client) Copy(ctx context.Context, from, to string, _ int64) error {
	request := b.objects.Rewrite(b.name, from, b.name, to, &api.Object{}).Context(ctx)
	for {
		var progress *api.RewriteResponse
		if err := b.call(ctx, func() (err error) {
			progress, err = request.Do()
			return err
		}); err != nil || progress.Done {
			return err
		}
		if progress.RewriteToken == "" {
			return fmt.Errorf("%s neither finished a copy nor said how to go on", b.server)
		}
		request.RewriteToken(progress.RewriteToken)
	}
}

func (b *client) Delete(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(storage.ParallelRequests)
	for _, key := range keys {
		group.Go(func() error {
			return storage.IgnoreMissing(b.call(ctx, func() error {
				return b.objects.Delete(b.name, key).Context(ctx).Do()
			}))
		})
	}
	return group.Wait()
}

func (b *client) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}
