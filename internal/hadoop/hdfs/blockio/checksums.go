package blockio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	checksumBytes   = 4
	usualChunkBytes = 512
	// maxPacketBytes is Hadoop's own limit.
	maxPacketBytes = 16 << 20
)

var errCorrupt = errors.New("its bytes do not match their checksums")

// A checksummer knows how a block is checked: it has a CRC for each chunk, or none at all.
type checksummer struct {
	table      *crc32.Table // nil if there are no checksums
	chunkBytes int
}

// usualChecksummer is Hadoop's default.
func usualChecksummer() checksummer {
	return checksummer{crc32.MakeTable(crc32.Castagnoli), usualChunkBytes}
}

func checksummerOf(given *wire.Checksums) (checksummer, error) {
	made := checksummer{chunkBytes: int(given.GetChunkBytes())}
	if made.chunkBytes <= 0 || made.chunkBytes > maxPacketBytes {
		return made, fmt.Errorf("it has a checksum for every %d bytes", made.chunkBytes)
	}
	switch given.GetKind() {
	case wire.Checksums_NONE:
	case wire.Checksums_CRC32:
		made.table = crc32.IEEETable
	case wire.Checksums_CRC32C:
		made.table = crc32.MakeTable(crc32.Castagnoli)
	default:
		return made, fmt.Errorf("its checksums are of the unknown kind %d", given.GetKind())
	}
	return made, nil
}

// sizeFor is how many bytes the checksums of some data take.
func (c checksummer) sizeFor(dataBytes int) int {
	if c.table == nil {
		return 0
	}
	return (dataBytes + c.chunkBytes - 1) / c.chunkBytes * checksumBytes
}

// compute fills checksums with those of data, which starts a chunk.
func (c checksummer) compute(checksums, data []byte) {
	if c == usualChecksummer() {
		chunks := computeSideBySide(checksums, data)
		checksums, data = checksums[chunks*checksumBytes:], data[chunks*usualChunkBytes:]
	}
	for chunk := range slices.Chunk(data, c.chunkBytes) {
		binary.BigEndian.PutUint32(checksums, crc32.Checksum(chunk, c.table))
		checksums = checksums[checksumBytes:]
	}
}

// verify compares data, which starts a chunk, with the first of the checksums. It returns the others.
func (c checksummer) verify(data, checksums []byte) (rest []byte, _ error) {
	const chunksAtOnce = 128
	var space [chunksAtOnce * checksumBytes]byte
	for c.table != nil && len(data) > 0 {
		chunks := data[:min(int64(len(data)), chunksAtOnce*int64(c.chunkBytes))]
		computed := space[:c.sizeFor(len(chunks))]
		c.compute(computed, chunks)
		if !bytes.HasPrefix(checksums, computed) {
			return nil, errCorrupt
		}
		data, checksums = data[len(chunks):], checksums[len(computed):]
	}
	return checksums, nil
}
