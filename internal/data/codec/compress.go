package codec

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Compression is a way to write files.
type Compression struct {
	Name, Suffix string
	// NewWriter writes one stream. Closing the writer ends that, and leaves the file open.
	NewWriter func(file io.Writer) io.WriteCloser
}

var compressions = []Compression{
	{"none", "", func(file io.Writer) io.WriteCloser { return plainWriter{file} }},
	{"gzip", ".gz", newGzipWriter},
	{"zlib", ".deflate", newZlibWriter},
	{"zstd", ".zst", func(file io.Writer) io.WriteCloser {
		writer, _ := zstd.NewWriter(file, zstd.WithZeroFrames(true)) // the option is valid
		return writer
	}},
	{"lz4", ".lz4", func(file io.Writer) io.WriteCloser {
		writer := lz4.NewWriter(file)
		_ = writer.Apply(lz4.BlockSizeOption(lz4.Block256Kb)) // the option is valid
		return writer
	}},
	{"snappy", ".snappy", func(file io.Writer) io.WriteCloser {
		return flushingWriter{bufio.NewWriterSize(&snappyBlockWriter{file: file}, snappyBlockBytes)}
	}},
}

// FindCompression takes a name in any case, or a suffix without its dot.
func FindCompression(name string) (Compression, error) {
	var names []string
	for _, known := range compressions {
		if strings.EqualFold(name, known.Name) || strings.EqualFold(name, strings.TrimPrefix(known.Suffix, ".")) {
			return known, nil
		}
		names = append(names, known.Name)
	}
	return Compression{}, fmt.Errorf("compression must be one of %s, not %q", strings.Join(names, ", "), name)
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }

type flushingWriter struct{ *bufio.Writer }

func (w flushingWriter) Close() error { return w.Flush() }

// snappyBlockBytes fits Hadoop's buffer of 256 KiB, even where compressing makes it larger.
const snappyBlockBytes = 128 << 10

// A snappyBlockWriter writes the blocks that Hadoop expects in a .snappy file, each of one chunk.
type snappyBlockWriter struct {
	file  io.Writer
	block []byte
}

func (w *snappyBlockWriter) Write(plain []byte) (written int, _ error) {
	const sizesBytes = 8
	if w.block == nil {
		w.block = make([]byte, sizesBytes+snappy.MaxEncodedLen(snappyBlockBytes))
	}
	for piece := range slices.Chunk(plain, snappyBlockBytes) {
		chunk := snappy.Encode(w.block[sizesBytes:], piece)
		binary.BigEndian.PutUint32(w.block, uint32(len(piece)))
		binary.BigEndian.PutUint32(w.block[4:], uint32(len(chunk)))
		if _, err := w.file.Write(w.block[:sizesBytes+len(chunk)]); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}
