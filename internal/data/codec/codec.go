// Package codec tells how a file is compressed, and decompresses it: start at [Decompress]. A [Compression] writes such
// files.
//
// It reads gzip, bzip2, zlib, zstd, LZ4 frames, snappy streams, and the blocks in which Hadoop
// wraps snappy and LZ4. Streams of one kind may be joined end to end. The content decides, and the
// name's suffix counts only where the content is neither one of those nor plain (see detect.go).
//
// Whatever a file claims, a decoder holds at most about:
//
//	gzip, zlib, snappy stream  0.3 MiB
//	bzip2                      4 MiB
//	LZ4 frame                  16 MiB
//	Hadoop's snappy and LZ4    a chunk before and after decoding: 16 MiB each, usually 256 KiB
//	zstd                       the frame's window and 2 MiB: 128 MiB, and 8 MiB up to level 19
package codec

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
)

const readAheadBytes = 128 << 10

// Decompress returns the plain content of file, and whether that differs from the file's own.
// Reading it returns all that could be decoded, and then io.EOF, a [CorruptError] or the file's own
// error. Closing it frees the decoder, and leaves the file open.
func Decompress(file io.Reader, name string) (plain io.ReadCloser, compressed bool, err error) {
	input := &source{file: file}
	found, err := detect(input, name)
	if failure := input.failure(); failure != nil {
		return nil, false, failure
	} else if err != nil {
		return nil, true, CorruptError{err}
	} else if found == nil {
		return io.NopCloser(input), false, nil
	}
	return &decompressor{
		input: input, next: found(stream{bufio.NewReaderSize(input, readAheadBytes), input}),
	}, true, nil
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

// An opener starts to decode a stream of one kind. No decoder starts a goroutine, so dropping one frees it.
type opener func(stream) nextPart

// nextPart opens a stream's next member, frame or chunk, once the last has been read to its end.
// It returns io.EOF where the stream ends cleanly.
type nextPart func() (io.Reader, error)

// A decompressor joins a stream's parts, and tells a failure to read the file from damage in it.
type decompressor struct {
	input *source
	next  nextPart
	part  io.Reader
	err   error
}

func (d *decompressor) Read(buffer []byte) (n int, _ error) {
	for n == 0 && len(buffer) > 0 && d.err == nil {
		var err error
		if d.part == nil {
			d.part, err = d.next()
		} else {
			n, err = d.part.Read(buffer)
			if errors.Is(err, io.EOF) {
				d.part, err = nil, nil
			}
		}
		if err != nil {
			d.err = d.classify(err)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, d.err
}

// classify turns a decoder's error into the file's own, io.EOF or a CorruptError. The file's own comes first, because
// some decoders report a failure between two parts as io.EOF.
func (d *decompressor) classify(err error) error {
	if failure := d.input.failure(); failure != nil {
		return failure
	} else if errors.Is(err, io.EOF) {
		return io.EOF
	}
	return CorruptError{err}
}

func (d *decompressor) Close() error {
	*d = decompressor{err: fs.ErrClosed}
	return nil
}
