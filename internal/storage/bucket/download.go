package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// drainTimeout is about what a new connection costs, and so the longest that it is worth spending to keep one.
const drainTimeout = 50 * time.Millisecond

// A Download is a server's answer to a request for a range.
type Download struct {
	Body         io.ReadCloser
	ContentRange string          // "" if the body is the whole object
	Length       int64           // negative if it is not known
	Version      storage.Version // without its size
}

// openRange requests a range of an object. It goes by what the answer says that it holds, since a server or a
// proxy may send something other than what was asked for.
func openRange(ctx context.Context, from Bucket, key string, offset, length int64) (_ storage.Section, err error) {
	byteRange := fmt.Sprintf("bytes=%d-", offset)
	if length > 0 {
		byteRange += fmt.Sprint(offset + length - 1)
	}
	ctx, cancel := context.WithCancel(ctx)
	answer, err := from.Get(ctx, key, byteRange)
	if err != nil {
		cancel()
		if HasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
			return storage.Section{ReadCloser: http.NoBody}, nil
		}
		return storage.Section{}, err
	}
	start, end, size, err := answer.extent()
	body := &countedBody{body: answer.Body, left: end - start, cancel: cancel}
	if err == nil && (start > offset || end <= offset && end < size) {
		err = fmt.Errorf("the server sent %q when asked for %q", answer.ContentRange, byteRange)
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, body, min(offset, end)-start)
	}
	if err != nil {
		_ = body.Close() // the first error is the one to report
		return storage.Section{}, err
	}
	answer.Version.Size = size
	return storage.Section{ReadCloser: body, Version: answer.Version, Partial: end < size}, nil
}

// extent says which bytes the body holds, of an object of what size.
func (d Download) extent() (start, end, size int64, _ error) {
	if d.ContentRange == "" {
		if d.Length < 0 {
			return 0, 0, 0,
				errors.New("the server does not say how long the object is; is a proxy rewriting its answers?")
		}
		return 0, d.Length, d.Length, nil
	}
	var last int64
	_, err := fmt.Sscanf(d.ContentRange, "bytes %d-%d/%d", &start, &last, &size)
	if err != nil || start < 0 || last < start || last >= size {
		return 0, 0, 0, fmt.Errorf("the server sent the malformed range %q", d.ContentRange)
	}
	return start, last + 1, size, nil
}

// A countedBody ends after exactly the bytes that were promised, or else fails.
type countedBody struct {
	body   io.ReadCloser
	left   int64
	cancel func()
}

func (b *countedBody) Read(buffer []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.body.Read(buffer[:min(int64(len(buffer)), b.left)])
	b.left -= int64(n)
	if b.left == 0 {
		return n, io.EOF
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Close first reads the rest of the body if that is short, since only then can the connection be reused.
func (b *countedBody) Close() error {
	defer b.cancel()
	if 0 < b.left && b.left <= storage.FirstExtraRange {
		limit := time.AfterFunc(drainTimeout, b.cancel)
		_, _ = io.Copy(io.Discard, b) // a failure only loses the connection
		limit.Stop()
	}
	return b.body.Close()
}

// ObjectVersion returns the version of an object, without its size. It uses the time only where a server gives no
// id, since a change of metadata changes the time too.
func ObjectVersion(id uint64, modified time.Time) storage.Version {
	if id != 0 {
		return storage.Version{Fingerprint: storage.Fingerprint{ID: id}}
	}
	return storage.Info{ModTime: modified}.Version()
}
