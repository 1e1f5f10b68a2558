package staging

import (
	"context"
	"errors"
	"io"

	"github.com/treadle-ml/treadle/internal/storage"
)

// maxSkip is how much is quicker to read past than to open a remote file again.
const maxSkip = 1 << 20

// A seeker reads a zip where it lies. That is mostly front to back, so it keeps one stream open.
type seeker struct {
	ctx   context.Context
	store *storage.Store
	name  string
	meter *meter

	stream io.ReadCloser
	offset int64
}

func (s *seeker) ReadAt(into []byte, offset int64) (int, error) {
	if gap := offset - s.offset; s.stream == nil || gap < 0 || gap > maxSkip {
		s.close()
		stream, err := s.store.OpenAt(s.ctx, s.name, offset, maxSkip)
		if err != nil {
			return 0, err
		}
		s.stream, s.offset = stream, offset
	}
	from := meteredReader{s.ctx, s.stream, s.meter}
	skipped, err := io.CopyN(io.Discard, from, offset-s.offset)
	s.offset += skipped
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(from, into)
	s.offset += int64(n)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

func (s *seeker) close() {
	if s.stream != nil {
		_ = s.stream.Close() // it was only read
		s.stream = nil
	}
}
