package hdfs

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/blockio"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/datanode"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/kms"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

func connect(ctx context.Context, to storage.Endpoint) (storage.Backend, error) {
	access, err := to.Access()
	if err != nil {
		return nil, err
	}
	conf, authority := access.Hadoop, to.Authority
	if len(conf.NameNodes(authority)) == 0 {
		return nil,
			errors.New("no NameNode is configured; set HADOOP_CONF_DIR, or write the path as hdfs://HOST:PORT/PATH")
	}
	user := identity.User{Name: access.User, RealName: access.RealUser, Proof: access.Proof}
	nameNode := namenode.NewClient(namenode.ServiceOf(conf, authority, user), namenode.Timeout)
	if err := makeFirstCall(ctx, nameNode, conf, authority, to.Network); err != nil {
		nameNode.Close()
		return nil, err
	}
	guard := datanode.NewGuard(conf, user.Name, nameNode)
	blocks := &blockio.Client{
		NameNode:     nameNode,
		User:         user.Name,
		UseHostnames: strings.EqualFold(conf.Get("dfs.client.use.datanode.hostname"), "true"),
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := to.Network.Dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return guard.Secure(ctx, dataNodeConn{conn, to.Network.IdleTimeout})
		},
	}
	files := &hdfsfile.Cluster{
		NameNode: nameNode, Blocks: blocks, Guard: guard, Keys: kms.NewClient(user.Name), Hadoop: conf,
	}
	umask := parseUmask(conf.Get("fs.permissions.umask-mode"))
	return storage.Tree{FileSystem: cluster{files, umask, user.Name, &locationCache{}}}, nil
}

// A dataNodeConn bounds each wait.
type dataNodeConn struct {
	net.Conn
	idleTimeout time.Duration
}

func (c dataNodeConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.idleTimeout)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(buffer)
	if errors.Is(err, io.EOF) { // the protocol says where each answer ends
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c dataNodeConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.idleTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
