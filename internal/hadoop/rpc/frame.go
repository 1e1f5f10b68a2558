package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Hadoop's own limit on a response.
const maxFrameBytes = 128 << 20

var errMalformed = errors.New("the reply is not Hadoop RPC")

// A Frame is a run of protobuf messages, each preceded by its length as a varint. On the wire it
// is preceded by its own length, in four big-endian bytes.
type Frame []byte

// EncodeFrame returns the bytes to send for a frame of messages.
func EncodeFrame(messages ...proto.Message) ([]byte, error) {
	out := make([]byte, 4)
	for _, message := range messages {
		encoded, err := proto.Marshal(message)
		if err != nil {
			return nil, err
		}
		out = protowire.AppendBytes(out, encoded)
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	return out, nil
}

// ReadFrame reads one frame.
func ReadFrame(r io.Reader) (Frame, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrameBytes {
		return nil, fmt.Errorf("%w: it begins with %q", errMalformed, prefix)
	}
	frame := make(Frame, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// Next decodes the frame's next message.
func (f *Frame) Next(message proto.Message) error {
	encoded, size := protowire.ConsumeBytes(*f)
	if size < 0 {
		return fmt.Errorf("%w: a message is cut short", errMalformed)
	}
	*f = (*f)[size:]
	if err := proto.Unmarshal(encoded, message); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}
