// Package namenode makes every call to HDFS's NameNodes, and waits out their failovers and restarts. Start reading at
// [Client]. paths.go has the operations on paths, reading.go finds blocks, and writing.go holds a file's lease.
//
// "The library" in this package is the HDFS library, which package blockio uses to append to files.
// What the library asks of a NameNode comes to a [Handler] here instead.
package namenode

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Timeout is how long a call waits for an active NameNode. A NameNode remembers for ten minutes that it has
// carried a call out, and only within that time is a call safe to repeat.
const Timeout = 9 * time.Minute

// ErrUnreachable means that no NameNode was active in time. The call may have been carried out.
var ErrUnreachable = rpc.ErrUnreachable

// A Client calls the NameNodes of one name service. It is safe for concurrent use. It connects when it is first
// used, and makes no calls in the background.
type Client struct {
	rpc *rpc.Client

	mu sync.Mutex
	// defaults are never changed, only replaced once they are old.
	defaults   *wire.ServerDefaultsResponse
	defaultsAt time.Time

	excluded exclusionList
	// nodes has one description of each DataNode, by its nodeKey, which all layouts share.
	nodes sync.Map
}

// NewClient returns a client of a service that [ServiceOf] has described. The timeout bounds each call.
func NewClient(service rpc.Service, timeout time.Duration) *Client {
	service.Protocol, service.Timeout = "org.apache.hadoop.hdfs.protocol.ClientProtocol", timeout
	return &Client{rpc: rpc.NewClient(service)}
}

// Close drops the connection.
func (c *Client) Close() { c.rpc.Close() }

// call repeats a call for as long as the NameNode is in safe mode, or is waiting for a block's replicas.
func (c *Client) call(ctx context.Context, method string, request, response proto.Message) error {
	var err error
	if timedOut := Poll(ctx, Timeout, func() bool {
		err = c.rpc.Call(ctx, method, request, response)
		return !rpc.IsRemote(err, "SafeModeException", "NotReplicatedYetException")
	}); timedOut != nil {
		return errors.Join(timedOut, err)
	}
	return translate(err)
}

// Defaults are the cluster's settings for new files, and the address of its key server.
type Defaults struct {
	BlockBytes  int64
	Replication int
	KeyProvider string
	// EncryptsTransfer says that DataNodes want a key from the NameNode.
	EncryptsTransfer bool
}

const defaultsLifetime = time.Hour

// Defaults returns the cluster's settings, which it caches for an hour.
func (c *Client) Defaults(ctx context.Context) (Defaults, error) {
	response, err := c.serverDefaults(ctx)
	given := response.GetDefaults()
	return Defaults{
		int64(given.GetBlockBytes()), int(given.GetReplication()), given.GetKeyProvider(), given.GetEncryptsTransfer(),
	}, err
}

func (c *Client) serverDefaults(ctx context.Context) (*wire.ServerDefaultsResponse, error) {
	c.mu.Lock()
	known, age := c.defaults, time.Since(c.defaultsAt)
	c.mu.Unlock()
	if known != nil && age < defaultsLifetime {
		return known, nil
	}
	response := &wire.ServerDefaultsResponse{}
	if err := c.call(ctx, "getServerDefaults", &emptypb.Empty{}, response); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.defaults, c.defaultsAt = response, time.Now()
	return response, nil
}

var errTimedOut = errors.New("gave up waiting")

// Poll repeats a step, ever more slowly, until it is done.
func Poll(ctx context.Context, timeout time.Duration, step func() (isDone bool)) error {
	deadline := time.Now().Add(timeout)
	for delay := time.Millisecond; !step(); delay = min(2*delay, time.Second) {
		if time.Now().After(deadline) {
			return errTimedOut
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// HasThrown says whether an error is a NameNode's exception of one of the classes, or of any if none is given.
func HasThrown(err error, classes ...string) bool {
	_, isRemote := errors.AsType[*rpc.RemoteError](err)
	return isRemote && (len(classes) == 0 || rpc.IsRemote(err, classes...))
}

var exceptionErrors = map[string]error{
	"FileNotFoundException":            fs.ErrNotExist,
	"AccessControlException":           fs.ErrPermission,
	"FileAlreadyExistsException":       fs.ErrExist,
	"PathIsNotEmptyDirectoryException": syscall.ENOTEMPTY,
}

func translate(err error) error {
	remote, isRemote := errors.AsType[*rpc.RemoteError](err)
	if !isRemote || exceptionErrors[remote.Class] == nil {
		return err
	}
	// A refused login is an AccessControlException too, and its own words say more.
	isAboutPath := strings.HasPrefix(remote.Message, "Permission denied") ||
		strings.Contains(remote.Message, "is not a directory")
	if remote.Class == "AccessControlException" && !isAboutPath {
		return err
	}
	return exceptionErrors[remote.Class]
}
