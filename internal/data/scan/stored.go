package scan

import (
	"context"
	"errors"
	"io"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/storage"
)

var errCompressed = errors.New("its format is read from the middle, so the file cannot be compressed as a whole; " +
	"decompress it")

// A storedFile implements format.Stored, and has its reads measured.
type storedFile struct {
	reader       *Reader
	file         *storage.File
	target       Target
	isCompressed bool
}

// Size cannot use the listed size, which in a join covers several files.
func (f storedFile) Size(ctx context.Context) (int64, error) {
	if version := f.file.Version(); version != (storage.Version{}) {
		return version.Size, nil
	}
	found, err := f.reader.Store.Stat(ctx, f.target.Path)
	if err != nil {
		return 0, readError{err}
	}
	return found.Size, nil
}

func (f storedFile) IsRemote() bool { return !storage.IsLocal(f.target.Path) }

func (f storedFile) OpenAt(ctx context.Context, offset, expected int64) (io.ReadCloser, error) {
	if f.isCompressed {
		return nil, errCompressed
	}
	stream, err := f.reader.openAt(ctx, f.file, offset, expected)
	if err != nil {
		return nil, readError{err}
	}
	return storedStream{stream, stream.ReadCloser.(format.Mover)}, nil
}

type storedStream struct {
	io.ReadCloser
	format.Mover
}

func (s storedStream) Read(into []byte) (int, error) {
	filled, err := s.ReadCloser.Read(into)
	if err != nil && err != io.EOF {
		err = readError{err}
	}
	return filled, err
}
