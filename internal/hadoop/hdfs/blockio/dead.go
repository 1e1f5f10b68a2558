package blockio

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const (
	// silentTime is how long a DataNode is avoided after a timeout. By then the NameNode has found it dead too.
	silentTime = 10 * time.Minute
	// downTime is shorter, since a DataNode that fails at once may be restarting, and costs little to try.
	downTime = 30 * time.Second
)

// A deadList has the DataNodes that have lately failed to answer. They are tried only when no other is left.
type deadList struct {
	// expiries has a time.Time by address.
	expiries sync.Map
}

func (l *deadList) add(address string, cause error) {
	lasts := downTime
	if isTimeout(cause) {
		lasts = silentTime
	}
	l.expiries.Store(address, time.Now().Add(lasts))
}

func (l *deadList) remove(address string) { l.expiries.Delete(address) }

func (l *deadList) has(address string) bool {
	expiry, isListed := l.expiries.Load(address)
	return isListed && time.Now().Before(expiry.(time.Time))
}

func isTimeout(err error) bool {
	failure, isOfNetwork := errors.AsType[net.Error](err)
	return isOfNetwork && failure.Timeout()
}

// addressesOf returns where a block's replicas are, with the nearest first.
func (c *Client) addressesOf(block namenode.Block) (addresses []string) {
	for _, node := range block.Nodes() {
		addresses = append(addresses, node.Address(c.UseHostnames))
	}
	return addresses
}

// takeBest takes the address to try next out of a list, which must not be empty.
func (l *deadList) takeBest(addresses []string) (best string, rest []string) {
	at := max(slices.IndexFunc(addresses, func(address string) bool { return !l.has(address) }), 0)
	best = addresses[at]
	return best, slices.Delete(addresses, at, at+1)
}

// SeemsLost says that a block is on no DataNode but those that have lately failed to answer.
func (c *Client) SeemsLost(block namenode.Block) bool {
	return !slices.ContainsFunc(c.addressesOf(block), func(address string) bool { return !c.dead.has(address) })
}
