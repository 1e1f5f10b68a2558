package fetch

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/format"
)

// A KeptFile keeps one stream of a local file open between requests, since opening it costs a third as much as reading
// a page. All its requests must have one context.
type KeptFile struct {
	format.Stored
	idle atomic.Pointer[keptStream]
}

type keptStream struct {
	io.ReadCloser
	format.Mover
	file *KeptFile
}

// OpenAt implements [format.Stored].
func (f *KeptFile) OpenAt(ctx context.Context, offset, expected int64) (io.ReadCloser, error) {
	if idle := f.idle.Swap(nil); idle != nil && idle.MoveTo(offset) {
		return idle, nil
	} else if idle != nil {
		_ = idle.ReadCloser.Close() // it was only read
	}
	stream, err := f.Stored.OpenAt(ctx, offset, expected)
	if mover, canMove := stream.(format.Mover); canMove && !f.IsRemote() {
		return &keptStream{stream, mover, f}, err
	}
	return stream, err
}

func (s *keptStream) Close() error {
	if s.file.idle.CompareAndSwap(nil, s) {
		return nil
	}
	return s.ReadCloser.Close()
}

// Close is called once no request is under way.
func (f *KeptFile) Close() {
	if idle := f.idle.Swap(nil); idle != nil {
		_ = idle.ReadCloser.Close() // it was only read
	}
}
