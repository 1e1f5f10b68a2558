// Package codec tells from a file's first bytes how it is compressed, and undoes that.
package codec

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/treadle-ml/treadle/tfrecord"
)

// CorruptError is damage in a compressed stream, as opposed to a failure to read the file.
type CorruptError struct{ Cause error }

func (e CorruptError) Error() string {
	if errors.Is(e.Cause, io.ErrUnexpectedEOF) {
		return "the compressed data is cut short"
	}
	return fmt.Sprintf("the compressed data is damaged (%v)", e.Cause)
}

// Decompress returns the plain content of file, and whether that differs from the file's own.
func Decompress(file io.Reader) (plain io.Reader, compressed bool, err error) {
	head := make([]byte, tfrecord.HeaderSize)
	n, err := Fill(file, head)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	file = io.MultiReader(bytes.NewReader(head[:n]), file)
	// A record's length can look like any magic number, but its checksum settles the matter.
	if _, err := tfrecord.RecordSize(head[:n]); err == nil || !bytes.HasPrefix(head[:n], []byte("\x1f\x8b\x08")) {
		return file, false, nil
	}
	source := &watchedReader{Reader: file}
	inflater, err := gzip.NewReader(bufio.NewReaderSize(source, 128<<10))
	if err != nil {
		return nil, true, source.blame(err)
	}
	return decompressor{inflater, source}, true, nil
}

// Fill reads until buffer is full. Unlike io.ReadFull it returns io.EOF whenever the data has
// ended cleanly, so that a source's own io.ErrUnexpectedEOF is never taken for that.
func Fill(source io.Reader, buffer []byte) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = source.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}

type decompressor struct {
	io.Reader
	source *watchedReader
}

func (d decompressor) Read(buffer []byte) (int, error) {
	n, err := d.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.source.blame(err)
	}
	return n, err
}

// watchedReader remembers whether the file itself failed.
type watchedReader struct {
	io.Reader
	failure error
}

func (w *watchedReader) Read(buffer []byte) (int, error) {
	n, err := w.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		w.failure = err
	}
	return n, err
}

func (w *watchedReader) blame(err error) error {
	if w.failure != nil {
		return w.failure
	}
	return CorruptError{err}
}
