package convert

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format/idx"
)

type arrayStream struct {
	*array
	stored io.Closer
	items  *idx.Reader
	taken  int
}

func (a *array) stream(ctx context.Context) (stream, error) {
	stored, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	opened := &arrayStream{array: a, stored: stored}
	plain, _, err := codec.Decompress(stored, a.path)
	if err == nil {
		opened.items, err = idx.NewReader(plain)
	}
	if err == nil && (!a.isLike(opened.items.Header) || a.Items != opened.items.Items) {
		err = errChanged
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", a.path, err), stored.Close())
	}
	return opened, nil
}

func (s *arrayStream) ready(context.Context) (int, error) { return s.Items - s.taken, nil }

func (s *arrayStream) take(rows int) (rowSlice, error) {
	items, err := s.items.Next(rows)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.path, err)
	}
	s.taken += rows
	return arraySlice{s.array, items, s.taken - rows}, nil
}

func (s *arrayStream) close() { _ = s.stored.Close() } // it was only read

type arraySlice struct {
	*array
	items []byte
	first int
}

func (p arraySlice) decode(with *decoder) ([]byte, error) {
	return with.build(len(p.items)/p.ItemBytes(), func(into *batch.Builder) error {
		p.Store(&into.Columns[0], p.items)
		return nil
	})
}

func (p arraySlice) errorAt(row int, cause error) error {
	return fmt.Errorf("%s, item %d: %w", p.path, p.first+row, cause)
}
