// Package datanode logs in to DataNodes, and protects what is sent, beneath the HDFS client.
//
// That client can do both itself, but it keeps its first encryption key for good, which DataNodes
// forget within days, and it drops the reason when one refuses.
package datanode

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	protectionKey = "dfs.data.transfer.protection"
	// firstFreePort is the first that others than root can bind. Below it, that is a DataNode's proof.
	firstFreePort = 1024
	// keyAge is how long the NameNode's word on the key, or on there being none, is kept at most.
	keyAge = time.Hour
)

// Guard secures the connections to one cluster's DataNodes. It is safe for concurrent use.
type Guard struct {
	conf     hadoopconf.Conf
	user     string
	nameNode *namenode.Client

	mu         sync.Mutex
	key        *wire.TransferKeyResponse_Key
	keyIsStale time.Time
}

// NewGuard asks the NameNode nothing until there is a connection.
func NewGuard(conf hadoopconf.Conf, user string, nameNode *namenode.Client) *Guard {
	return &Guard{conf: conf, user: user, nameNode: nameNode}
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
		return &doubtfulConn{Conn: conn}, nil
	}
	return &securedConn{Conn: conn, logIn: func(request []byte) (io.ReadWriter, error) {
		// The version's two bytes and the operation's one come first.
		var operation wire.BlockOperation
		if frame := rpc.Frame(request[min(3, len(request)):]); frame.Next(&operation) != nil {
			return nil, errors.New("the request names no block")
		}
		token := operation.GetHeader().GetBase().GetToken()
		if len(token.GetIdentifier()) == 0 { // The NameNode, which has been vetted, runs without security.
			return conn, nil
		}
		return logIn(conn, encode(token.GetIdentifier()), token.GetPassword(), protection)
	}}, nil
}

func (g *Guard) currentKey(ctx context.Context) (_ *wire.TransferKeyResponse_Key, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Now().Before(g.keyIsStale) {
		return g.key, nil
	}
	g.key, err = g.nameNode.TransferKey(ctx)
	if err != nil {
		return nil, err
	}
	age := keyAge
	if g.key != nil {
		age = min(age, time.Until(time.UnixMilli(int64(g.key.GetExpiresMs())))/2)
	}
	g.keyIsStale = time.Now().Add(age)
	return g.key, nil
}

func (g *Guard) forgetKey() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.keyIsStale = time.Time{}
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }
