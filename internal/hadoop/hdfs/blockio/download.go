package blockio

import (
	"encoding/binary"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A DataNode sends a range of a block as packets, and an empty one last. It widens the range to whole chunks.
//
//	┌─────────────────────┬─────────────┬──────────────┬──────────────────────┬──────┐
//	│ u32: 4, and sizes of│ u16: size of│ PacketHeader │ a u32 for each chunk │ data │
//	│ checksums and data  │ the header  │              │                      │      │
//	└─────────────────────┴─────────────┴──────────────┴──────────────────────┴──────┘
const (
	packetPrefixBytes = 6
	// packetHeadBytes holds all that comes before the data in a usual packet, of 64 KiB.
	packetHeadBytes = 576
)

var errBadPacket = errors.New("it has sent a packet that does not fit the others")

// A download is a DataNode's answer to one request for a range of a block.
type download struct {
	conn *conn
	checksummer
	// offset is that of the next byte to give out, and end is where the range ends.
	offset, end int64
	// received is the offset of the next byte of data on the connection, and packetEnd where its packet ends.
	received, packetEnd int64
	checksums           []byte // of the rest of the packet
	// held is the rest of a chunk that has been checked, and only partly given out.
	held []byte

	header                wire.PacketHeader
	headSpace, chunkSpace []byte
}

func newDownload(from *conn, response *wire.TransferResponse, offset, end int64) (*download, error) {
	sums, err := checksummerOf(response.GetReading().GetChecksums())
	if err != nil {
		return nil, err
	}
	start := int64(response.GetReading().GetOffset())
	if start < 0 || start > offset || offset-start >= int64(sums.chunkBytes) {
		return nil, errors.New("it offers another range than was asked for")
	}
	return &download{conn: from, checksummer: sums, offset: offset, end: end, received: start, packetEnd: start}, nil
}

// read gives some bytes, or else an error. It must not be called at the end of the range.
func (d *download) read(into []byte) (n int, err error) {
	if len(d.held) == 0 && d.received == d.packetEnd {
		if err := d.startPacket(); err != nil {
			return 0, err
		}
		if d.received == d.packetEnd {
			return 0, errors.New("it has sent less than was asked for")
		}
	}
	room := min(int64(len(into)), d.end-d.offset)
	size := d.packetEnd - d.received
	if size > room {
		size = room - room%int64(d.chunkBytes)
	}
	if len(d.held) == 0 && d.received == d.offset && size > 0 {
		n, err = int(size), d.readChunks(into[:min(len(into), int(size)+packetHeadBytes)], int(size))
	} else {
		n, err = d.readPartOfChunk(into[:room])
	}
	if err != nil {
		return 0, err
	}
	d.offset += int64(n)
	return n, nil
}

// readChunks receives and checks the first size bytes of into, and may use the rest as scratch space.
func (d *download) readChunks(into []byte, size int) (err error) {
	if err := d.conn.readDirect(into, size); err != nil {
		return err
	}
	d.received += int64(size)
	d.checksums, err = d.verify(into[:size], d.checksums)
	return err
}

func (d *download) readPartOfChunk(into []byte) (int, error) {
	if len(d.held) == 0 {
		unwanted, size := int(d.offset-d.received), int(min(d.packetEnd-d.received, int64(d.chunkBytes)))
		if unwanted >= size {
			return 0, errBadPacket
		}
		d.chunkSpace = slices.Grow(d.chunkSpace[:0], size)[:size]
		if err := d.readChunks(d.chunkSpace, size); err != nil {
			return 0, err
		}
		d.held = d.chunkSpace[unwanted:]
	}
	n := copy(into, d.held)
	d.held = d.held[n:]
	return n, nil
}

// startPacket reads up to the next packet's data.
func (d *download) startPacket() error {
	prefix, err := d.readHead(packetPrefixBytes)
	if err != nil {
		return err
	}
	payloadBytes := int(binary.BigEndian.Uint32(prefix)) - 4
	header, err := d.readHead(int(binary.BigEndian.Uint16(prefix[4:])))
	if err != nil {
		return err
	}
	if proto.Unmarshal(header, &d.header) != nil {
		return errBadPacket
	}
	size := int(d.header.GetDataBytes())
	if size < 0 || size > maxPacketBytes || payloadBytes != size+d.sizeFor(size) ||
		size > 0 && d.header.GetOffset() != d.received {
		return errBadPacket
	}
	d.packetEnd = d.received + int64(size)
	d.checksums, err = d.readHead(d.sizeFor(size))
	return err
}

// readHead returns bytes that are valid until its next call.
func (d *download) readHead(size int) ([]byte, error) {
	d.headSpace = slices.Grow(d.headSpace[:0], size)[:size]
	return d.headSpace, d.conn.readBuffered(d.headSpace, min(max(size, packetHeadBytes), connBufferBytes))
}

// finish passes over what is left, and leaves the connection ready for another request.
func (d *download) finish() error {
	var skipped [connBufferBytes / 4]byte
	for {
		for d.received < d.packetEnd {
			size := min(d.packetEnd-d.received, int64(len(skipped)))
			if _, err := d.conn.Read(skipped[:size]); err != nil {
				return err
			}
			d.received += size
		}
		if err := d.startPacket(); err != nil {
			return err
		}
		if d.received == d.packetEnd {
			break
		}
		if d.received >= d.end {
			return errBadPacket
		}
	}
	if !d.header.GetIsLast() {
		return errBadPacket
	}
	status := wire.TransferResponse_SUCCESS
	if d.offset == d.end && d.table != nil {
		status = wire.TransferResponse_CHECKSUM_OK
	}
	return d.conn.send(nil, &wire.TransferResponse{Status: &status})
}
