package hdfs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/datanode"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/kms"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// AccessAs is a user's access. A cluster that takes names on trust is not told who acts for whom.
func AccessAs(hadoop hadoopconf.Conf, user identity.User) Access {
	access := Access{Hadoop: hadoop, User: user.Name, Proof: user.Proof}
	if user.Proof != nil {
		access.RealUser = user.RealName
	}
	return access
}

func (a Access) user() identity.User {
	return identity.User{Name: a.User, RealName: a.RealUser, Proof: a.Proof}
}

func connectHDFS(ctx context.Context, access Access, authority string, link network) (backend, error) {
	conf, user := access.Hadoop, access.User
	if len(conf.NameNodes(authority)) == 0 {
		return nil,
			errors.New("no NameNode is configured; set HADOOP_CONF_DIR, or write the path as hdfs://HOST:PORT/PATH")
	}
	nameNode := namenode.NewClient(namenode.ServiceOf(conf, authority, access.user()), namenode.Patience)
	if err := reachNameNode(ctx, nameNode, conf, authority, link); err != nil {
		nameNode.Close()
		return nil, err
	}
	guard := datanode.NewGuard(conf, user, nameNode)
	dataNodes := hdfs.ClientOptions{
		User:                user,
		UseDatanodeHostname: strings.EqualFold(conf.Get("dfs.client.use.datanode.hostname"), "true"),
		DatanodeDialFunc: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := link.dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return guard.Secure(ctx, dataNodeConn{conn, bufio.NewReaderSize(conn, 8<<10), link.silence})
		},
	}
	cluster := &hdfsfile.Cluster{
		NameNode: nameNode, DataNodes: dataNodes, Guard: guard, Keys: kms.NewClient(user), Hadoop: conf,
	}
	return treeBackend{hdfsCluster{cluster, parseUmask(conf.Get("fs.permissions.umask-mode")), user}}, nil
}

// A dataNodeConn bounds each wait, and buffers the client's small reads of packet headers.
type dataNodeConn struct {
	net.Conn
	buffered *bufio.Reader
	silence  time.Duration
}

func (c dataNodeConn) Read(buffer []byte) (int, error) {
	if c.buffered.Buffered() == 0 {
		if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
			return 0, err
		}
	}
	n, err := c.buffered.Read(buffer)
	if errors.Is(err, io.EOF) {
		// Packets say where a block ends. The client would take this for that.
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c dataNodeConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
