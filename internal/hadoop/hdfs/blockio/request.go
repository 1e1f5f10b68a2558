package blockio

import (
	"context"
	"net"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// The fields of a request to write a block.
const (
	latestStampField                           = 8
	storageKindField, furtherStorageKindsField = 11, 12
	storageField, furtherStoragesField         = 16, 17
)

// amending wraps dial so that the library's requests to write a block get two things that they lack. The first is
// the volumes that the NameNode has chosen. Without them, DataNodes take each volume for a DISK, and refuse a
// token that says otherwise. The second is a new generation stamp for a block that is appended to. With the old
// stamp, a replica that missed the append would seem current, and a recovery could cut the other replicas to its
// length.
func amending(dial DialFunc, lease *namenode.Lease) DialFunc {
	return func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		amended := &amendedConn{fields: storageFields(lease.Storages())}
		if lease.ReopensBlock() {
			var stamp uint64
			stamp, amended.confirm, err = lease.NewStamp()
			if err != nil {
				return nil, err
			}
			amended.fields = appendNumber(amended.fields, latestStampField, stamp)
		}
		amended.Conn, err = dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return amended, nil
	}
}

// storageFields has the first DataNode's volume, and then those of the ones that it passes the block to.
func storageFields(kinds []uint32, ids []string) (fields []byte) {
	kindField, idField := protowire.Number(storageKindField), protowire.Number(storageField)
	for _, kind := range kinds {
		fields = appendNumber(fields, kindField, uint64(kind))
		kindField = furtherStorageKindsField
	}
	for _, id := range ids {
		fields = protowire.AppendString(protowire.AppendTag(fields, idField, protowire.BytesType), id)
		idField = furtherStoragesField
	}
	return fields
}

func appendNumber(fields []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(fields, field, protowire.VarintType), value)
}

// An amendedConn relies on the library to write its request in one piece, and then nothing more
// unless all the DataNodes have accepted it.
type amendedConn struct {
	net.Conn
	fields   []byte
	hasAsked bool
	confirm  func() error // nil unless a new stamp awaits it
}

func (c *amendedConn) Write(data []byte) (int, error) {
	if !c.hasAsked {
		c.hasAsked = true
		if _, err := c.Conn.Write(withFields(data, c.fields)); err != nil {
			return 0, err
		}
		return len(data), nil
	}
	if c.confirm != nil {
		if err := c.confirm(); err != nil {
			return 0, err
		}
		c.confirm = nil
	}
	return c.Conn.Write(data)
}

// withFields adds fields to a request, which is a version, an operation, and a message after its length. If a
// field that is not repeated occurs twice, protobuf takes the last.
func withFields(request, fields []byte) []byte {
	const prefixBytes = 3
	message, _ := protowire.ConsumeBytes(request[prefixBytes:])
	return protowire.AppendBytes(request[:prefixBytes:prefixBytes], slices.Concat(message, fields))
}
