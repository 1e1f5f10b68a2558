// Package namenode makes every call to HDFS's NameNodes, and outlasts their failovers and restarts.
//
// The HDFS library only moves bytes to and from DataNodes. What it asks of a NameNode goes to a
// Relay in this process.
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

// Patience is how long a call waits for an active NameNode. A NameNode remembers for ten minutes that
// it has carried a call out, which is what makes repeating one safe.
const Patience = 9 * time.Minute

// ErrUnreachable means that no NameNode was active in time. The call may have been carried out.
var ErrUnreachable = rpc.ErrUnreachable

// Client is safe for concurrent use. It connects when it is first used, and never calls by itself.
type Client struct {
	rpc *rpc.Client

	mu sync.Mutex
	// defaults are never changed, only replaced once they are old.
	defaults   *wire.ServerDefaultsResponse
	defaultsAt time.Time

	shunned shunList
}

// NewClient takes what ServiceOf gives. Patience bounds each call.
func NewClient(service rpc.Service, patience time.Duration) *Client {
	service.Protocol, service.Patience = "org.apache.hadoop.hdfs.protocol.ClientProtocol", patience
	return &Client{rpc: rpc.NewClient(service)}
}

// Close drops the connection.
func (c *Client) Close() { c.rpc.Close() }

// call waits out what a NameNode declines for the time being.
func (c *Client) call(ctx context.Context, method string, request, response proto.Message) error {
	var err error
	if gaveUp := Poll(ctx, Patience, func() bool {
		err = c.rpc.Call(ctx, method, request, response)
		return !rpc.IsRemote(err, "SafeModeException", "NotReplicatedYetException")
	}); gaveUp != nil {
		return errors.Join(gaveUp, err)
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

// Defaults seldom has to ask.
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

var errGaveUp = errors.New("gave up waiting")

// Poll repeats a step, ever more slowly, until it is done.
func Poll(ctx context.Context, patience time.Duration, step func() (isDone bool)) error {
	deadline := time.Now().Add(patience)
	for delay := time.Millisecond; !step(); delay = min(2*delay, time.Second) {
		if time.Now().After(deadline) {
			return errGaveUp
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

var meanings = map[string]error{
	"FileNotFoundException":            fs.ErrNotExist,
	"AccessControlException":           fs.ErrPermission,
	"FileAlreadyExistsException":       fs.ErrExist,
	"PathIsNotEmptyDirectoryException": syscall.ENOTEMPTY,
}

func translate(err error) error {
	remote, isRemote := errors.AsType[*rpc.RemoteError](err)
	if !isRemote || meanings[remote.Class] == nil {
		return err
	}
	// A refused login is an AccessControlException too, and its own words say more.
	isAboutPath := strings.HasPrefix(remote.Message, "Permission denied") ||
		strings.Contains(remote.Message, "is not a directory")
	if remote.Class == "AccessControlException" && !isAboutPath {
		return err
	}
	return meanings[remote.Class]
}
