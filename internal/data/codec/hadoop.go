package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/pierrec/lz4/v4"
)

// Hadoop's BlockCompressorStream writes a sequence of blocks, with big-endian numbers:
//
//	int32  plain size of the block, which may be 0
//	       then, until that many bytes have been decoded:
//	int32  size of a chunk
//	bytes  the chunk, as raw snappy or LZ4
//
// There is no magic number, no checksum and no mark at the end.
const (
	hadoopSizeBytes = 4
	// A chunk is as large as io.compression.codec.{snappy,lz4}.buffersize at most.
	usualHadoopChunkBytes = 256 << 10
	maxHadoopChunkBytes   = 16 << 20
	// maxEmptyBlocks in a row allow for empty files that were joined, but not for a page of zeros.
	maxEmptyBlocks = 1023

	errHadoopChunk = unsupportedError("the compressed data is damaged, or has a chunk of more than 16 MiB")
	errHadoopCodec = unsupportedError("this may be Hadoop's snappy or its LZ4; end its name with .snappy or .lz4")
)

// A hadoopCodec decodes a chunk to at most limit bytes, using buffer if that is large enough.
type hadoopCodec func(buffer, chunk []byte, limit int) ([]byte, error)

var hadoopCodecs = map[family]hadoopCodec{snappyFamily: decodeSnappy, lz4Family: decodeLZ4}

func (decode hadoopCodec) blocks(input stream) nextPart {
	var part bytes.Reader
	var chunk, plain []byte
	var leftInBlock int
	return func() (_ io.Reader, err error) {
		if leftInBlock == 0 {
			leftInBlock, err = nextHadoopBlock(input)
			if err != nil {
				return nil, err
			}
		}
		size, err := readHadoopSize(input)
		if err == nil {
			err = checkHadoopChunk(size, leftInBlock)
		}
		if err != nil {
			return nil, err
		}
		chunk = resized(chunk, size)
		if _, err := io.ReadFull(input, chunk); err != nil {
			return nil, io.ErrUnexpectedEOF
		}
		plain, err = decode(plain, chunk, min(leftInBlock, maxHadoopChunkBytes))
		if err != nil && leftInBlock > maxHadoopChunkBytes {
			return nil, errHadoopChunk
		} else if err != nil {
			return nil, err
		}
		leftInBlock -= len(plain)
		part.Reset(plain)
		return &part, nil
	}
}

// nextHadoopBlock returns the plain size of the next block that is not empty.
func nextHadoopBlock(input stream) (int, error) {
	for range maxEmptyBlocks + 1 {
		if input.atEnd() {
			return 0, io.EOF
		}
		if size, err := readHadoopSize(input); size > 0 || err != nil {
			return size, err
		}
	}
	return 0, errors.New("it has a long run of zeros")
}

func readHadoopSize(input stream) (int, error) {
	field, err := input.readFull(hadoopSizeBytes)
	if err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(field)
	if size > math.MaxInt32 {
		return 0, errChunkSize
	}
	return int(size), nil
}

func checkHadoopChunk(size, leftInBlock int) error {
	if size == 0 || size > maxEncodedBytes(leftInBlock) {
		return errChunkSize
	} else if size > maxHadoopChunkBytes {
		return errHadoopChunk
	}
	return nil
}

// decodeLZ4 tries ever larger buffers, since a chunk does not state its plain size.
func decodeLZ4(buffer, chunk []byte, limit int) ([]byte, error) {
	const maxRatio = 255
	limit = min(limit, maxRatio*len(chunk))
	for room := max(cap(buffer), usualHadoopChunkBytes); ; room *= 2 {
		buffer = resized(buffer, min(room, limit))
		n, err := lz4.UncompressBlock(chunk, buffer)
		if err == nil {
			return buffer[:n], nil
		} else if room >= limit {
			return nil, err
		}
	}
}

// detectHadoop returns the opener whose codec decodes the file's first chunk, if there is one.
func detectHadoop(input *source, named family) (opener, error) {
	blockSize, chunk := firstHadoopChunk(input)
	if chunk == nil {
		return nil, nil
	}
	var found opener
	for _, decode := range hadoopCodecs {
		// Hadoop cuts a block into chunks only if it overflows its buffer, so a short chunk must be a whole block.
		const minPartOfBlock = 64
		plain, err := decode(nil, chunk, min(blockSize, maxHadoopChunkBytes))
		if err != nil || len(plain) < min(blockSize, minPartOfBlock) {
			continue
		}
		if found != nil {
			if byName, isNamed := hadoopCodecs[named]; isNamed {
				return byName.blocks, nil
			}
			return nil, errHadoopCodec
		}
		found = decode.blocks
	}
	return found, nil
}

// firstHadoopChunk returns the first chunk, or nil if the file does not start like Hadoop's blocks. It reads past the
// first few bytes only if they cannot be text.
func firstHadoopChunk(input *source) (blockSize int, chunk []byte) {
	for start := 0; start <= maxEmptyBlocks*hadoopSizeBytes; start += hadoopSizeBytes {
		body := start + 2*hadoopSizeBytes
		head := input.peek(body)
		if len(head) < body {
			break
		}
		blockSize = int(int32(binary.BigEndian.Uint32(head[start:])))
		if blockSize == 0 {
			continue
		}
		size := int(binary.BigEndian.Uint32(head[start+hadoopSizeBytes:]))
		if blockSize > 0 && checkHadoopChunk(size, blockSize) == nil {
			head = input.peek(body + size)
			if len(head) == body+size {
				return blockSize, head[body:]
			}
		}
		break
	}
	return 0, nil
}
