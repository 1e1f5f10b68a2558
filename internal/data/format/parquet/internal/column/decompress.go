package column

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/codec/unsnap"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

var errPlainSize = errors.New("it does not have the size that its header says")

// A pageCodec fills plain exactly, or fails.
type pageCodec struct {
	decode func(plain, stored []byte) error
	// ratio is the most that the codec can shrink data by, so a header that claims more takes no memory.
	ratio int
}

var pageCodecs = map[format.CompressionCodec]pageCodec{
	format.Uncompressed: {decodeStored, 1},
	format.Snappy:       {unsnap.Decode, 22},
	format.Gzip:         {decodeGzip, 1032},
	format.Brotli:       {decodeBrotli, 1 << 22},
	format.Lz4:          {decodeOldLZ4, 255},
	format.Zstd:         {decodeZstd, 1 << 15},
	format.Lz4Raw:       {decodeLZ4, 255},
}

// decompress returns a buffer from the pool. The size is within the limit.
func decompress(named format.CompressionCodec, stored []byte, size int) ([]byte, error) {
	own, isKnown := pageCodecs[named]
	if !isKnown {
		return nil, fmt.Errorf("it is compressed with %s (codec %d), which Treadle cannot read; "+
			"write the table with Snappy or zstd", named, named)
	}
	if size == 0 { // writers differ in what they store for nothing
		return pool.Get(0), nil
	}
	plain, err := []byte(nil), errPlainSize
	if size/own.ratio <= len(stored) {
		plain = pool.Get(size)
		err = own.decode(plain, stored)
	}
	if err != nil {
		return nil, fmt.Errorf("a page cannot be decompressed: %w", err)
	}
	return plain, nil
}

func requireSize(size int, plain []byte, err error) error {
	if err == nil && size != len(plain) {
		return errPlainSize
	}
	return err
}

func decodeStored(plain, stored []byte) error {
	copy(plain, stored)
	return requireSize(len(stored), plain, nil)
}

// decodeStream reads a byte too many, so that the stream checks its own end.
func decodeStream(plain []byte, stream io.Reader) error {
	size, err := codec.Fill(stream, plain[:len(plain)+1])
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return requireSize(size, plain, err)
}

func decodeGzip(plain, stored []byte) error {
	stream, isCompressed, err := codec.Decompress(bytes.NewReader(stored), "page.gz")
	if err != nil {
		return err
	}
	defer stream.Close() //nolint:errcheck // it was only read
	if !isCompressed {
		return errors.New("it is not gzip")
	}
	return decodeStream(plain, stream)
}

func decodeBrotli(plain, stored []byte) error {
	return decodeStream(plain, brotli.NewReader(bytes.NewReader(stored)))
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func decodeZstd(plain, stored []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	decoded, err := decoder.DecodeAll(stored, plain[:0])
	if len(decoded) > 0 && &decoded[0] != &plain[0] {
		copy(plain, decoded)
	}
	return requireSize(len(decoded), plain, err)
}

func decodeLZ4(plain, stored []byte) error {
	size, err := lz4.UncompressBlock(stored, plain)
	return requireSize(size, plain, err)
}

// decodeOldLZ4 reads a codec that has had two meanings: Hadoop's blocks, and in early releases of Arrow one bare block.
func decodeOldLZ4(plain, stored []byte) error {
	if decodeHadoopLZ4(plain, stored) {
		return nil
	}
	return decodeLZ4(plain, stored)
}

// decodeHadoopLZ4 reads blocks, each of which has its plain size and then chunks that start with their stored sizes.
func decodeHadoopLZ4(plain, stored []byte) (isHadoops bool) {
	takeSize := func() (size int) {
		if len(stored) < 4 {
			return MaxBytes + 1
		}
		size, stored = int(binary.BigEndian.Uint32(stored)), stored[4:]
		return size
	}
	for len(plain) > 0 {
		size := takeSize()
		if size > len(plain) {
			return false
		}
		block := plain[:size]
		for plain = plain[size:]; len(block) > 0; stored = stored[size:] {
			size = takeSize()
			if size > len(stored) {
				return false
			}
			filled, err := lz4.UncompressBlock(stored[:size], block)
			if err != nil {
				return false
			}
			block = block[filled:]
		}
	}
	return len(stored) == 0
}
