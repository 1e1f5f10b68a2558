// Package codec tells how a file is compressed, and undoes that. A [Compression] writes such files.
//
// It reads gzip, bzip2, zlib, zstd, LZ4 frames, snappy streams, and the blocks in which Hadoop
// wraps snappy and LZ4. Streams of one kind may be joined end to end. The content decides, and the
// name's suffix counts only where the content is neither one of those nor plain.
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

// A format starts to decode a stream. No decoder starts a goroutine, so dropping one frees it.
type format func(stream) nextPart

// nextPart opens a stream's next member, frame or chunk, once the last has been read to its end.
// It returns io.EOF where the stream ends cleanly.
type nextPart func() (io.Reader, error)

// A decompressor joins the parts, and says whose fault an error is.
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
		} else if n, err = d.part.Read(buffer); errors.Is(err, io.EOF) {
			d.part, err = nil, nil
		}
		if err != nil {
			d.err = d.blame(err)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, d.err
}

// blame also looks behind io.EOF, which some decoders make of a failure between two parts.
func (d *decompressor) blame(err error) error {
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
