package codec

import (
	"bytes"
	"errors"
	"hash"
	"io"

	"github.com/treadle-ml/treadle/internal/data/codec/inflate"
)

var errMemberChecksum = errors.New("its checksum does not match")

// A deflateMember reads what follows a gzip or zlib header: DEFLATE, and a trailer to check it by.
type deflateMember struct {
	input         stream
	checksum      hash.Hash32
	appendTrailer func(buffer []byte, checksum, size uint32) []byte

	decoder *inflate.Reader
	size    uint32
	trailer []byte
}

func (m *deflateMember) start() {
	if m.decoder == nil {
		m.decoder = new(inflate.Reader)
	}
	m.decoder.Reset(m.input.Reader)
	m.checksum.Reset()
	m.size = 0
}

func (m *deflateMember) Read(buffer []byte) (int, error) {
	n, err := m.decoder.Read(buffer)
	m.checksum.Write(buffer[:n])
	m.size += uint32(n)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	m.trailer = m.appendTrailer(m.trailer[:0], m.checksum.Sum32(), m.size)
	if found, err := m.input.readFull(len(m.trailer)); err != nil {
		return n, err
	} else if !bytes.Equal(found, m.trailer) {
		return n, errMemberChecksum
	}
	return n, io.EOF
}
