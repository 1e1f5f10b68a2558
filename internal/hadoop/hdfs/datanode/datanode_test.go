package datanode

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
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
	guard := &Guard{conf: hadoopconf.Conf{"hadoop.security.authentication": "kerberos", protectionKey: "privacy"}}
	guard.known.Store(&knownKey{expiry: time.Now().Add(time.Hour)})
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

func TestAWaitForTheKeyCanBeCancelled(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close() //nolint:errcheck // it has served
	nameNode := namenode.NewClient(rpc.Service{
		Addresses: []string{silent.Addr().String()}, Login: func() rpc.Login { return rpc.Login{User: "me"} },
	}, namenode.Timeout)
	defer nameNode.Close()
	guard := NewGuard(hadoopconf.Conf{}, "me", nameNode)
	go func() { _, _ = guard.currentKey(t.Context()) }()
	asking, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer asking.Close() //nolint:errcheck // it has served

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	guard.forgetKey() // as a login does that is cancelled
	if _, err := guard.currentKey(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
