package datanode

import (
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func encoded(t *testing.T, message proto.Message) []byte {
	bytes, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return bytes
}

func TestEveryRequestWithATokenLogsInFirst(t *testing.T) {
	token := &wire.HdfsToken{Identifier: []byte("id"), Password: []byte("secret"), Kind: new(""), Service: new("")}
	access := &wire.BlockAccess{Block: encoded(t, &wire.Block{Id: new(uint64(7))}), Token: encoded(t, token)}
	guard := &Guard{
		conf:      hadoopconf.Conf{"hadoop.security.authentication": "kerberos", protectionKey: "privacy"},
		keyExpiry: time.Now().Add(time.Hour),
	}
	for operation, request := range map[byte]proto.Message{
		80: &wire.WriteBlockRequest{Header: &wire.ClientAccess{Access: access}},
		81: &wire.ReadBlockRequest{Header: &wire.ClientAccess{Access: access}},
		85: &wire.BlockChecksumRequest{Access: access},
	} {
		ours, theirs := net.Pipe()
		conn, err := guard.Secure(t.Context(), ours)
		if err != nil {
			t.Fatal(err)
		}
		sent := protowire.AppendBytes([]byte{0, 28, operation}, encoded(t, request))
		go func() { _, _ = conn.Write(sent) }()
		first := make([]byte, len(magic))
		if _, err := io.ReadFull(theirs, first); string(first) != magic || err != nil {
			t.Errorf("operation %d begins with %q, %v", operation, first, err)
		}
		_ = theirs.Close() // it has served
	}
}
