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
	gcs "google.golang.org/api/storage/v1"
)

const gcsDeniedAdvice = "check which Google credentials are in use, and that they have roles/storage.objectViewer here, or to write roles/storage.objectUser"

type gcsBucket struct {
	name, server string
	objects      *gcs.ObjectsService
	transport    *http.Transport
	silence      time.Duration
}

func (b *gcsBucket) call(ctx context.Context, request func() error) error {
	return retry(ctx, isTransientHTTP, func() error { return b.translate(request()) })
}

func (b *gcsBucket) translate(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if refused, ok := errors.AsType[*refusal](err); ok {
			return refused
		}
		return fmt.Errorf("the connection to %s failed: %w", b.server, failed.Err)
	}
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	refused := newRefusal(b.server, answer.Code, cmp.Or(answer.Message, answer.Body))
	switch answer.Code {
	case http.StatusNotFound:
		return refused.asMissing()
	case http.StatusUnauthorized, http.StatusForbidden:
		return refused.asDenied(gcsDeniedAdvice)
	}
	return refused
}

// blameBucket is for a request that needs no object to exist.
func (b *gcsBucket) blameBucket(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return newRefusal(b.server, http.StatusNotFound, "").asNoBucket(b.name, b.server)
	}
	return err
}

func describeObject(object *gcs.Object) Info {
	updated, _ := time.Parse(time.RFC3339, object.Updated) // if it is missing, so is ModTime
	return Info{
		Path:        object.Name,
		Size:        int64(object.Size),
		ModTime:     updated,
		Fingerprint: Fingerprint{ID: uint64(object.Generation)},
	}
}

func (b *gcsBucket) head(ctx context.Context, key string) (info Info, _ error) {
	err := b.call(ctx, func() error {
		object, err := b.objects.Get(b.name, key).Fields("size", "updated", "generation").Context(ctx).Do()
		if err == nil {
			info = describeObject(object)
		}
		return err
	})
	return info, err
}

func (b *gcsBucket) version(ctx context.Context, key string) (generation string, _ error) {
	err := b.call(ctx, func() error {
		object, err := b.objects.Get(b.name, key).Fields("generation").Context(ctx).Do()
		if err == nil {
			generation = strconv.FormatInt(object.Generation, 10)
		}
		return err
	})
	return generation, err
}

func (b *gcsBucket) listPage(ctx context.Context, query listQuery) (page, error) {
	request := b.objects.List(b.name).Prefix(query.prefix).MaxResults(int64(query.limit)).
		Fields("nextPageToken", "prefixes", "items(name,size,updated,generation)").Context(ctx)
	if query.delimiter != "" {
		request.Delimiter(query.delimiter)
	}
	if query.after != "" {
		request.StartOffset(query.after)
	}
	if query.token != "" {
		request.PageToken(query.token)
	}
	var output *gcs.Objects
	if err := b.call(ctx, func() (err error) {
		output, err = request.Do()
		return err
	}); err != nil {
		return page{}, b.blameBucket(err)
	}
	listed := page{next: output.NextPageToken}
	for _, object := range output.Items {
		listed.entries = append(listed.entries, describeObject(object))
	}
	for _, folder := range output.Prefixes {
		listed.entries = append(listed.entries, Info{Path: folder, IsDir: true})
	}
	return listed, nil
}

func (b *gcsBucket) get(ctx context.Context, key, byteRange string) (download, error) {
	request := b.objects.Get(b.name, key).Context(ctx)
	request.Header().Set("Range", byteRange)
	response, err := request.Download()
	if err != nil {
		return download{}, b.translate(err)
	}
	header := response.Header
	sent := cmp.Or(header.Get("Content-Encoding"), "identity")
	if stored := header.Get("X-Goog-Stored-Content-Encoding"); stored != "" && stored != sent {
		_ = response.Body.Close() // nothing was read
		return download{}, newRefusal(b.server, response.StatusCode,
			fmt.Sprintf("with the encoding %s instead of the stored %s; is a proxy rewriting its answers?",
				sent, stored))
	}
	// A header that is missing leaves its part of the version unknown.
	generation, _ := strconv.ParseUint(header.Get("X-Goog-Generation"), 10, 64)
	modified, _ := http.ParseTime(header.Get("Last-Modified"))
	return download{
		body: response.Body, contentRange: header.Get("Content-Range"), length: response.ContentLength,
		version: objectVersion(generation, modified),
	}, nil
}

func (b *gcsBucket) put(ctx context.Context, key string, content io.Reader, only condition) error {
	// The library repeats a request for as long as this allows, and reports each success as nil.
	failures := 0
	shouldRetry := func(err error) bool {
		if err == nil {
			failures = 0
			return false
		}
		failures++
		return failures <= retries && isTransientHTTP(b.translate(err))
	}
	request := b.objects.Insert(b.name, &gcs.Object{Name: key}).Fields("name").Context(ctx).WithRetry(nil, shouldRetry).
		Media(content, googleapi.ContentType("application/octet-stream"), googleapi.ChunkSize(partBytes),
			googleapi.ChunkRetryDeadline((retries+1)*b.silence), googleapi.EnableAutoChecksum())
	if only != (condition{}) {
		generation, _ := strconv.ParseInt(only.version, 10, 64) // 0 stands for no object
		request.IfGenerationMatch(generation)
	}
	_, err := request.Do()
	return b.blameBucket(b.translate(err))
}

func (b *gcsBucket) copy(ctx context.Context, from, to string, _ int64) error {
	request := b.objects.Rewrite(b.name, from, b.name, to, &gcs.Object{}).Context(ctx)
	for {
		var progress *gcs.RewriteResponse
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

func (b *gcsBucket) delete(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, key := range keys {
		group.Go(func() error {
			return unlessMissing(b.call(ctx, func() error { return b.objects.Delete(b.name, key).Context(ctx).Do() }))
		})
	}
	return group.Wait()
}

func (b *gcsBucket) close() error {
	b.transport.CloseIdleConnections()
	return nil
}
