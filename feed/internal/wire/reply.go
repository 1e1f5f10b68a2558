package wire

import (
	"encoding/binary"
	"io"
)

// ReadReply reads a service's frame, for a client that never maps the ring.
func ReadReply(from io.Reader) (Frame, error) {
	var bytes [headerSize]byte
	if _, err := io.ReadFull(from, bytes[:]); err != nil {
		return Frame{}, err
	}
	frame := Frame{Kind: Kind(binary.LittleEndian.Uint32(bytes[:])), Number: binary.LittleEndian.Uint32(bytes[4:])}
	if frame.Kind == Batch {
		return frame, nil
	}
	frame.Payload = make([]byte, binary.LittleEndian.Uint64(bytes[8:]))
	_, err := io.ReadFull(from, frame.Payload)
	return frame, err
}
