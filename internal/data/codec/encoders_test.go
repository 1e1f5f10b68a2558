package codec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func rows(count int) []byte {
	var text []byte
	for i := range count {
		text = fmt.Appendf(text, "%d,%d,row\n", i%50, (i%50)*(i%50))
	}
	return text
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An encoder writes one member, ending a block after every step bytes.
type encoder struct {
	name, suffix string
	encode       func(plain []byte, step int) []byte
	// Without a checksum, damage may go unnoticed. Without an end mark, a cut between blocks does.
	hasChecksum, hasEndMark bool
}

type flusher interface {
	io.WriteCloser
	Flush() error
}

func through(open func(io.Writer) flusher) func([]byte, int) []byte {
	return func(plain []byte, step int) []byte {
		var file bytes.Buffer
		writer := open(&file)
		must(writer.Write(nil))
		for piece := range slices.Chunk(plain, step) {
			must(writer.Write(piece))
			must(0, writer.Flush())
		}
		must(0, writer.Close())
		return file.Bytes()
	}
}

func zlibAt(level int) func([]byte, int) []byte {
	return through(func(file io.Writer) flusher { return must(zlib.NewWriterLevel(file, level)) })
}

func zstdWith(options ...zstd.EOption) func([]byte, int) []byte {
	options = append(options, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10))
	return through(func(file io.Writer) flusher { return must(zstd.NewWriter(file, options...)) })
}

func lz4With(options ...lz4.Option) func([]byte, int) []byte {
	return through(func(file io.Writer) flusher {
		writer := lz4.NewWriter(file)
		return must(writer, writer.Apply(append(options, lz4.BlockSizeOption(lz4.Block64Kb))...))
	})
}

func rawSnappy(plain []byte) []byte { return snappy.Encode(nil, plain) }

func rawLZ4(plain []byte) []byte {
	chunk := make([]byte, lz4.CompressBlockBound(len(plain)))
	return chunk[:must(lz4.CompressBlock(plain, chunk, nil))]
}

// hadoopWith writes blocks of two chunks, where those are not tiny, and ends with an empty one.
func hadoopWith(compress func([]byte) []byte) func([]byte, int) []byte {
	return func(plain []byte, step int) (file []byte) {
		for block := range slices.Chunk(plain, step) {
			file = binary.BigEndian.AppendUint32(file, uint32(len(block)))
			for piece := range slices.Chunk(block, max(step/2, 100)) {
				chunk := compress(piece)
				file = append(binary.BigEndian.AppendUint32(file, uint32(len(chunk))), chunk...)
			}
		}
		return append(file, 0, 0, 0, 0)
	}
}

var (
	gzipped      = through(func(file io.Writer) flusher { return gzip.NewWriter(file) })
	snappyStream = through(func(file io.Writer) flusher { return snappy.NewBufferedWriter(file) })

	encoders = []encoder{
		{"gzip", ".gz", gzipped, true, true},
		{"zlib", ".deflate", zlibAt(6), true, true},
		{"zlib, stored", ".deflate", zlibAt(0), true, true},
		{"zlib that starts with x^", ".zlib", zlibAt(3), true, true},
		{"zstd", ".zst", zstdWith(), true, true},
		{"zstd without a checksum", ".zst", zstdWith(zstd.WithEncoderCRC(false)), false, true},
		{"LZ4 frame", ".lz4", lz4With(lz4.ChecksumOption(true)), true, true},
		{
			"LZ4 frame with block checksums", ".lz4", lz4With(lz4.ChecksumOption(false), lz4.BlockChecksumOption(true)),
			true, true,
		},
		{"snappy stream", ".snappy", snappyStream, true, false},
		{"Hadoop's snappy", ".snappy", hadoopWith(rawSnappy), false, false},
		{"Hadoop's LZ4", ".lz4", hadoopWith(rawLZ4), false, false},
	}

	// Go has no encoder for bzip2. These files are rows(n) at level 1, whose blocks hold 100 kB.
	bzip2Encoder = encoder{"bzip2", ".bz2", func(plain []byte, _ int) []byte {
		return must(os.ReadFile(fmt.Sprintf("testdata/rows-%d.bz2", bytes.Count(plain, []byte("\n")))))
	}, true, true}
	allEncoders = append(slices.Clone(encoders), bzip2Encoder)
)

func skippable(content string) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte("\x5e\x2a\x4d\x18"), uint32(len(content))), content...)
}
