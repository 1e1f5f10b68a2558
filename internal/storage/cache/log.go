package cache

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"os"
	"sync"
)

const (
	// sectorBytes is the most that is sealed as one, and so the least that can be read.
	sectorBytes, tagBytes = 32 << 10, 16
	// maxExtentBytes is the most that is written or read in one call.
	maxExtentBytes = 256 << 10
)

var errDamaged = errors.New("the disk has returned other bytes than were written")

// A log is a file of extents, one after another. An extent is a series of sectors, and each is sealed with AES-GCM:
//
//	│ 32 KiB │ tag │ 32 KiB │ tag │ the rest │ tag │
//
// The key is only ever in memory, so data from an encryption zone does not reach the disk as plain text, and what a
// killed process leaves in free blocks cannot be read. The nonce is the sector's place in the log, which is written
// once. The tag also covers the file's version and the offset, so even a wrong index cannot give wrong bytes.
type log struct {
	file *os.File
	// salt gives each log a key of its own.
	salt digest
	aead cipher.AEAD
	// dropsPages says that the log must not stay in the page cache.
	dropsPages bool

	// Only the writer uses these. The bytes before synced are on the disk, and those before started on their way.
	synced, started, end int64
}

type sealedBuffer [maxExtentBytes / sectorBytes * (sectorBytes + tagBytes)]byte

var sealedBuffers = sync.Pool{New: func() any { return new(sealedBuffer) }}

func sealedSize(plain int64) int64 { return plain + (plain+sectorBytes-1)/sectorBytes*tagBytes }

// newLog takes over the file, also if it fails.
func (c *Cache) newLog(file *os.File, salt digest) (*log, error) {
	made := &log{file: file, salt: salt, dropsPages: c.disk.dropsPages}
	block, err := aes.NewCipher(c.derive("log", salt)[:16])
	if err == nil {
		made.aead, err = cipher.NewGCM(block)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return made, nil
}

// A label is a sector's nonce, followed by what else its tag covers.
type label [12 + len(digest{}) + 8]byte

func (l *label) set(at int64, file digest, offset int64) (nonce, covered []byte) {
	binary.LittleEndian.PutUint64(l[:], uint64(at))
	copy(l[12:], file[:])
	binary.LittleEndian.PutUint64(l[12+len(file):], uint64(offset))
	return l[:12], l[12:]
}

// append writes up to maxExtentBytes of a file. After an error the log must not be written again.
func (l *log) append(file digest, offset int64, data []byte) (extent, error) {
	buffer := sealedBuffers.Get().(*sealedBuffer)
	defer sealedBuffers.Put(buffer)
	var sector label
	sealed := buffer[:0]
	for from := 0; from < len(data); from += sectorBytes {
		nonce, covered := sector.set(l.end+int64(len(sealed)), file, offset+int64(from))
		sealed = l.aead.Seal(sealed, nonce, data[from:min(from+sectorBytes, len(data))], covered)
	}
	added := extent{Offset: offset, Size: int64(len(data)), At: l.end}
	if _, err := l.file.WriteAt(sealed, l.end); err != nil {
		return added, err
	}
	l.end += int64(len(sealed))
	return added, l.writeBack()
}

// read fills a buffer with whole sectors of an extent. The first of them is so many bytes into the extent.
func (l *log) read(into []byte, file digest, from extent, skipped int64) error {
	buffer := sealedBuffers.Get().(*sealedBuffer)
	defer sealedBuffers.Put(buffer)
	at, sealed := from.At+sealedSize(skipped), buffer[:sealedSize(int64(len(into)))]
	if _, err := l.file.ReadAt(sealed, at); err != nil {
		return err
	}
	l.dropPages(at, at+int64(len(sealed)))
	var sector label
	for done := int64(0); done < int64(len(into)); done += sectorBytes {
		start, end := sealedSize(done), sealedSize(min(done+sectorBytes, int64(len(into))))
		nonce, covered := sector.set(at+start, file, from.Offset+skipped+done)
		if _, err := l.aead.Open(into[done:done], nonce, sealed[start:end], covered); err != nil {
			return errDamaged
		}
	}
	return nil
}

// discard frees the log's space, even if a sibling still has it open.
func (l *log) discard() {
	_ = l.file.Truncate(0) // closing it frees the space too, if later
	_ = l.file.Close()
}
