// Package datanode logs in to DataNodes, and signs or encrypts the connections that package blockio then uses. Start
// reading at [Guard.Secure], which chooses among these cases:
//
//	dfs.encrypt.data.transfer is on        DIGEST-MD5 with a key from the NameNode, and then encryption
//	no Kerberos, or a privileged port      no login
//	dfs.data.transfer.protection is set    DIGEST-MD5 with the block's token, and then that protection
//
// The HDFS library can do this for writes. But it keeps its first encryption key for good, although DataNodes forget a
// key within days, and it drops the reason when a DataNode refuses.
package datanode

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	protectionKey = "dfs.data.transfer.protection"
	// firstFreePort is the lowest port that a user other than root can bind. A DataNode on a lower port needs no
	// login, since the port shows that root started it.
	firstFreePort = 1024
	// maxKeyAge is the longest that the NameNode's answer about the transfer key is cached, even if it says that
	// there is none.
	maxKeyAge = time.Hour
)

// Guard secures the connections to one cluster's DataNodes. It is safe for concurrent use.
type Guard struct {
	conf     hadoopconf.Conf
	user     string
	nameNode *namenode.Client

	// known is nil until the NameNode has been asked, and after a login has failed.
	known atomic.Pointer[knownKey]
	// turn holds a value while the NameNode is being asked. Unlike a lock, it lets a wait be cancelled.
	turn chan struct{}
}

// A knownKey is the NameNode's answer about the transfer key.
type knownKey struct {
	key    *wire.TransferKeyResponse_Key // nil if there is none
	expiry time.Time
}

func (k *knownKey) isCurrent() bool { return k != nil && time.Now().Before(k.expiry) }

// NewGuard returns a guard, which calls the NameNode only once there is a connection to secure.
func NewGuard(conf hadoopconf.Conf, user string, nameNode *namenode.Client) *Guard {
	return &Guard{conf: conf, user: user, nameNode: nameNode, turn: make(chan struct{}, 1)}
}

// Secure takes over a new connection, whose first write must be a whole request for a block.
func (g *Guard) Secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	key, err := g.currentKey(ctx)
	if err != nil {
		_ = conn.Close() // nothing has been sent
		return nil, fmt.Errorf("cannot learn how to reach DataNodes: %w", err)
	}
	if key != nil {
		name := fmt.Sprint(int32(key.GetId()), " ", key.GetBlockPool(), " ", encode(key.GetNonce()))
		return &securedConn{Conn: conn, logIn: func([]byte) (io.ReadWriter, error) {
			stream, err := logIn(conn, name, key.GetSecret(),
				digest.Choice{Key: "dfs.encrypt.data.transfer", Names: []string{digest.Privacy.String()}})
			if err != nil {
				g.forgetKey()
			}
			return stream, err
		}}, nil
	}
	if peer, isTCP := conn.RemoteAddr().(*net.TCPAddr); !g.conf.UsesKerberos() || isTCP && peer.Port < firstFreePort {
		return conn, nil
	}
	protection := digest.Choice{Key: protectionKey, Names: g.conf.List(protectionKey)}
	if len(protection.Names) == 0 {
		return &unprotectedConn{Conn: conn}, nil
	}
	return &securedConn{Conn: conn, logIn: func(request []byte) (io.ReadWriter, error) {
		token, err := tokenIn(request)
		if err != nil {
			return nil, err
		}
		if len(token.GetIdentifier()) == 0 { // The NameNode, whose identity has been verified, runs without security.
			return conn, nil
		}
		return logIn(conn, encode(token.GetIdentifier()), token.GetPassword(), protection)
	}}, nil
}

// tokenIn returns the block's token from a request, which is two bytes of version, an operation and a message.
func tokenIn(request []byte) (*wire.HdfsToken, error) {
	const prefixBytes, blockChecksum = 3, 85
	operation := &wire.BlockOperation{Header: &wire.BlockOperation_Header{}}
	var message proto.Message = operation
	if len(request) >= prefixBytes && request[prefixBytes-1] == blockChecksum { // it names no client
		message = operation.GetHeader()
	}
	if frame := rpc.Frame(request[min(prefixBytes, len(request)):]); frame.Next(message) != nil {
		return nil, errors.New("the request names no block")
	}
	return operation.GetHeader().GetBase().GetToken(), nil
}

func (g *Guard) currentKey(ctx context.Context) (*wire.TransferKeyResponse_Key, error) {
	if known := g.known.Load(); known.isCurrent() {
		return known.key, nil
	}
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known := g.known.Load(); known.isCurrent() { // another has asked meanwhile
		return known.key, nil
	}
	key, err := g.nameNode.TransferKey(ctx)
	if err != nil {
		return nil, err
	}
	age := maxKeyAge
	if key != nil {
		age = min(age, time.Until(time.UnixMilli(int64(key.GetExpiresMs())))/2)
	}
	g.known.Store(&knownKey{key, time.Now().Add(age)})
	return key, nil
}

func (g *Guard) forgetKey() { g.known.Store(nil) }

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }
