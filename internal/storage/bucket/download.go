package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// drainPatience is about what a new connection costs, and so how long saving one may take.
const drainPatience = 50 * time.Millisecond

// A download is a server's answer to a request for a range.
type download struct {
	body         io.ReadCloser
	contentRange string  // "" if the body is the whole object
	length       int64   // negative if it is not known
	version      Version // without its size
}

// openRange trusts only what the answer says about itself, not that it is what was asked for.
func openRange(ctx context.Context, from bucket, key string, offset, length int64) (_ section, err error) {
	byteRange := fmt.Sprintf("bytes=%d-", offset)
	if length > 0 {
		byteRange += fmt.Sprint(offset + length - 1)
	}
	ctx, cancel := context.WithCancel(ctx)
	answer, err := from.get(ctx, key, byteRange)
	if err != nil {
		cancel()
		if refused, ok := errors.AsType[*refusal](err); ok &&
			refused.status == http.StatusRequestedRangeNotSatisfiable {
			return section{ReadCloser: http.NoBody}, nil
		}
		return section{}, err
	}
	start, end, size, err := answer.extent()
	body := &countedBody{body: answer.body, left: end - start, cancel: cancel}
	if err == nil && (start > offset || end <= offset && end < size) {
		err = fmt.Errorf("the server sent %q when asked for %q", answer.contentRange, byteRange)
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, body, min(offset, end)-start)
	}
	if err != nil {
		_ = body.Close() // the first error is the one to report
		return section{}, err
	}
	answer.version.Size = size
	return section{ReadCloser: body, version: answer.version, partial: end < size}, nil
}

// extent says which bytes the body holds, of an object of what size.
func (d download) extent() (start, end, size int64, _ error) {
	if d.contentRange == "" {
		if d.length < 0 {
			return 0, 0, 0,
				errors.New("the server does not say how long the object is; is a proxy rewriting its answers?")
		}
		return 0, d.length, d.length, nil
	}
	var last int64
	if _, err := fmt.Sscanf(d.contentRange, "bytes %d-%d/%d", &start, &last, &size); err != nil || start < 0 ||
		last < start || last >= size {
		return 0, 0, 0, fmt.Errorf("the server sent the malformed range %q", d.contentRange)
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

// Close takes what little may be left, since only then can the connection serve again.
func (b *countedBody) Close() error {
	defer b.cancel()
	if 0 < b.left && b.left <= firstExtraRange {
		limit := time.AfterFunc(drainPatience, b.cancel)
		_, _ = io.Copy(io.Discard, b) // failing costs only the connection
		limit.Stop()
	}
	return b.body.Close()
}
