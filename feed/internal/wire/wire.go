// Package wire frames the messages between the feed service and python/native/client.c.
//
// A connection carries one request:
//
//	client   Hello (number: Version; payload: the key), then Iterate, Count, Stats, Infer or Position (a spec)
//	service  for Iterate: Ring (number: slots; with the memfd), then any number of
//	         Batch (number: slot; size: bytes to map), which the client answers with Release
//	client   Waiting, when it finds no batch ready, up to once for each slot
//	service  End (payload: the answer, if any), Error or DataError (payload: the message)
//
// After Results (a spec) and the service's End, the client sends Columns (features, as JSON) before
// its first Rows (a finished batch) and when they change, and at last Close or Abandon. All but
// Columns get an End or an Error, and an Error is final.
//
// After Peek (a spec) and the service's End, the client may send Close, which gets an End or an Error.
// For a DataLoader with workers the connection lasts as long as the loop, and a second Close says that it has ended.
//
// Vocabulary (where its tokens are, as JSON) may be followed by bytes that are no frame, and gets an End with the
// digest. Tokens (a digest) gets the tokens in Rows, and then an End.
//
// After Statistics (a spec), the service sends its answer in any number of Rows, and then an End or an Error.
//
// After Files (no payload) and the service's End, the connection speaks the file system's protocol.
//
// Outside a job, the service of one rank is a client of another's. It sends Attach (its rank) and keeps that
// connection, and Coordinate (a request to the coordinator) on a new one for each call.
//
// End of file is never a clean end: it means that the peer died or hung up.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// Version changes with the frames, the ring's layout or a batch's.
const Version = 2

// Kind tells frames apart.
type Kind uint32

// The numbers are wire format.
const (
	Hello Kind = iota + 1
	Iterate
	Count
	Stats
	Release
	Ring
	Batch
	End
	Error
	DataError
	Infer
	Waiting
	Files
	Results
	Columns
	Rows
	Close
	Abandon
	Position
	Peek
	Statistics
	Vocabulary
	Tokens
)

// These are sent only by one service to another.
const (
	Attach Kind = iota + 64
	Coordinate
)

const headerSize = 16

// Frame is u32 kind, u32 number, u64 size in little-endian, then size bytes unless it is a Batch.
type Frame struct {
	Kind    Kind
	Number  uint32
	Payload []byte
}

func header(kind Kind, number uint32, size int) []byte {
	bytes := make([]byte, headerSize)
	binary.LittleEndian.PutUint32(bytes, uint32(kind))
	binary.LittleEndian.PutUint32(bytes[4:], number)
	binary.LittleEndian.PutUint64(bytes[8:], uint64(size))
	return bytes
}

// Read reads a client's frame, whose payload may have up to limit bytes.
func Read(from io.Reader, limit uint64) (Frame, error) {
	var bytes [headerSize]byte
	if _, err := io.ReadFull(from, bytes[:]); err != nil {
		return Frame{}, err
	}
	size := binary.LittleEndian.Uint64(bytes[8:])
	if size > limit {
		return Frame{}, fmt.Errorf("the request has %d bytes; the limit is %d", size, limit)
	}
	frame := Frame{
		Kind(binary.LittleEndian.Uint32(bytes[:])), binary.LittleEndian.Uint32(bytes[4:]), make([]byte, size),
	}
	_, err := io.ReadFull(from, frame.Payload)
	return frame, err
}

// Write sends any frame but Ring and Batch.
func Write(to io.Writer, frame Frame) error {
	_, err := to.Write(append(header(frame.Kind, frame.Number, len(frame.Payload)), frame.Payload...))
	return err
}

// WriteRing passes the ring's descriptor.
func WriteRing(to *net.UnixConn, descriptor, slots int) error {
	_, _, err := to.WriteMsgUnix(header(Ring, uint32(slots), 0), unix.UnixRights(descriptor), nil)
	return err
}

// WriteBatch lends a slot.
func WriteBatch(to io.Writer, slot, mapped int) error {
	_, err := to.Write(header(Batch, uint32(slot), mapped))
	return err
}
