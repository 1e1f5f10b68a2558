package shard

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// minLocatedBytes is the smallest file that is worth a call to the NameNode.
	minLocatedBytes = 4 << 20
	// These bound the memory, to about 30 MB whatever the number of files.
	maxBlocks, maxCachedUnits, maxWeighedUnits, maxWeighedEpochs = 1 << 15, 1 << 18, 4096, 4
	// A request weighs new splits for weighingTime at most, and the next one goes on from there.
	weighingTime = 200 * time.Millisecond
	// After a call to the NameNode has failed or taken locateTimeout, none is made for locatePause.
	locateTimeout, locatePause = 2 * time.Second, time.Minute
	// maxPreferred leaves a choice to each of a node's members, if they all ask at once.
	maxPreferred = 16
	// grades is how finely the near part of a split is told apart. A small gain is not worth leaving the files' order.
	grades = 10
)

// A locality knows which nodes have the bytes of the splits that are next in their queues. All of that is a hint: it is
// in no snapshot, and the log has the leases that it has led to.
type locality struct {
	locate func(ctx context.Context, path string) ([]storage.Block, error)
	seed   maphash.Seed

	mu sync.Mutex
	// firstNode is the first that has asked. Nothing is located until another has.
	firstNode       string
	hasSeveralNodes bool
	// cachedOn has the node that has read each unit into its cache, by a hash of the unit.
	cachedOn map[uint64]unique.Handle[string]

	// weighing is a lock, which is held across calls to the NameNode. It guards the rest.
	weighing    chan struct{}
	epochs      map[epochKey]map[int]weighed
	blocks      map[string][]storage.Block
	blockCount  int
	pausedUntil time.Time
}

type epochKey struct {
	feed                  string
	origin, supply, epoch int
}

// weighed has the part of a split's bytes that each host has.
type weighed struct {
	shares map[string]float64
	units  int
}

func newLocality(store *storage.Store) *locality {
	return &locality{
		locate: store.LocateBlocks, seed: maphash.MakeSeed(), cachedOn: map[uint64]unique.Handle[string]{},
		weighing: make(chan struct{}, 1), epochs: map[epochKey]map[int]weighed{}, blocks: map[string][]storage.Block{},
	}
}

// withPreferred returns a request for a lease, with the splits that are nearest to its member.
func (c *Coordinator) withPreferred(ctx context.Context, task int, request core.Request) core.Request {
	asked := *request.Acquire
	if len(asked.Node) == 0 || !c.locality.noteNode(asked.Node[0]) {
		return request
	}
	c.mu.Lock()
	choice := c.state.ChoiceOf(time.Now(), task, request)
	c.mu.Unlock()
	if choice == nil {
		return request
	}
	feed := request.FeedKey()
	key := epochKey{feed, choice.Source.Origin, choice.Source.Supply, choice.Epoch}
	asked.Preferred = c.locality.nearest(ctx, key, asked.Node, choice.Splits, func(number int) (plan.Split, error) {
		run := plan.Run{First: number, End: number + 1}
		return c.splitOf(ctx, feed, &core.Lease{Epoch: choice.Epoch, Run: run, Source: choice.Source})
	})
	request.Acquire = &asked
	return request
}

func (l *locality) noteNode(name string) (hasSeveralNodes bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.firstNode = cmp.Or(l.firstNode, name)
	l.hasSeveralNodes = l.hasSeveralNodes || name != l.firstNode
	return l.hasSeveralNodes
}

// noteLease remembers on which node a lease will be cached. Like the cache, it keeps what it has once it is full.
func (l *locality) noteLease(asked *core.Acquire, given *core.Lease) {
	if asked == nil || given == nil || !asked.IsCached || len(asked.Node) == 0 ||
		given.Source.Layout.Method != plan.Dealt || given.Source.Config.Tail != core.Keep {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, each := range slices.Concat(given.Split.Lanes...) {
		key := l.hashOf(each)
		if _, isKnown := l.cachedOn[key]; isKnown || len(l.cachedOn) < maxCachedUnits {
			l.cachedOn[key] = unique.Make(asked.Node[0])
		}
	}
}

func (l *locality) hashOf(part unit.Unit) uint64 {
	type identity struct {
		path       string
		size, from int64
	}
	return maphash.Comparable(l.seed, identity{part.Path, part.Size, part.Range.From})
}

// nearest returns the splits of which a node has some, with the nearest first and otherwise in order.
func (l *locality) nearest(
	ctx context.Context, key epochKey, node []string, splits []int, splitOf func(int) (plan.Split, error),
) (preferred []int) {
	deadline := time.Now().Add(weighingTime)
	select {
	case l.weighing <- struct{}{}:
		defer func() { <-l.weighing }()
	case <-time.After(weighingTime):
		return nil
	}
	known, gradeOf, units := l.weighedOf(key, splits), map[int]int{}, 0
	for _, number := range splits {
		if _, isKnown := known[number]; !isKnown {
			split, err := splitOf(number)
			if err != nil { // the lease will meet the same error
				break
			}
			found, isWhole := l.weigh(ctx, split, deadline)
			if !isWhole {
				break
			}
			known[number] = found
		}
		for _, name := range node {
			gradeOf[number] = max(gradeOf[number], int(grades*known[number].shares[name]+0.5))
		}
		if gradeOf[number] > 0 {
			preferred = append(preferred, number)
		}
		units += known[number].units
		if units >= maxWeighedUnits {
			break
		}
	}
	slices.SortStableFunc(preferred, func(a, b int) int { return gradeOf[b] - gradeOf[a] })
	return preferred[:min(len(preferred), maxPreferred)]
}

// weighedOf returns what is known of an epoch's splits, without those that have left the queue.
func (l *locality) weighedOf(key epochKey, splits []int) map[int]weighed {
	if l.epochs[key] == nil {
		if len(l.epochs) == maxWeighedEpochs {
			clear(l.epochs)
		}
		l.epochs[key] = map[int]weighed{}
	}
	maps.DeleteFunc(l.epochs[key], func(number int, _ weighed) bool {
		_, isQueued := slices.BinarySearch(splits, number)
		return !isQueued
	})
	return l.epochs[key]
}

// weigh gives up at the deadline. A node that has a unit both in its cache and on its DataNode gets it counted twice.
func (l *locality) weigh(ctx context.Context, split plan.Split, deadline time.Time) (_ weighed, isWhole bool) {
	units, total := slices.Concat(split.Lanes...), 1.0
	for _, each := range units {
		from, to := rangeOf(each)
		total += float64(to - from)
	}
	shares := map[string]float64{}
	for _, each := range units {
		if time.Now().After(deadline) || ctx.Err() != nil {
			return weighed{}, false
		}
		from, to := rangeOf(each)
		l.mu.Lock()
		node, isCached := l.cachedOn[l.hashOf(each)]
		l.mu.Unlock()
		if isCached {
			shares[node.Value()] += float64(to-from) / total
		}
		for _, block := range l.blocksOf(ctx, each) {
			bytes := min(to, block.Offset+block.Size) - max(from, block.Offset)
			for i := 0; i < len(block.Hosts) && bytes > 0; i++ {
				shares[block.Hosts[i]] += float64(bytes) / total
			}
		}
	}
	return weighed{shares, len(units)}, true
}

// rangeOf is about which bytes of its file a unit reads. A compressed file or a join is read from its start, so all its
// pieces are equally near. They thus keep their order, and no reader has to go back.
func rangeOf(part unit.Unit) (from, to int64) {
	if piece := part.Piece; piece != nil && !codec.HasSuffix(part.Path) && len(part.Joined) == 0 {
		each := part.Size / int64(piece.Pieces)
		return each * int64(piece.Index), each * int64(piece.Index+1)
	}
	return part.Range.From, cmp.Or(part.Range.To, part.Size)
}

// blocksOf asks the NameNode about a file once, unless there are so many that it has been forgotten.
func (l *locality) blocksOf(ctx context.Context, of unit.Unit) []storage.Block {
	blocks, isKnown := l.blocks[of.Path]
	if isKnown || of.Size < minLocatedBytes || !storage.IsOnHadoop(of.Path) || time.Now().Before(l.pausedUntil) {
		return blocks
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), locateTimeout)
	defer cancel()
	blocks, err := l.locate(ctx, of.Path)
	if err != nil {
		l.pausedUntil = time.Now().Add(locatePause)
	}
	for i, block := range blocks {
		for j, host := range block.Hosts {
			block.Hosts[j] = strings.ToLower(host)
		}
		slices.Sort(block.Hosts)
		blocks[i].Hosts = slices.Compact(block.Hosts) // a DataNode's name may be its address
	}
	l.blockCount += len(blocks) + 1
	if l.blockCount > maxBlocks {
		clear(l.blocks)
		l.blockCount = len(blocks) + 1
	}
	l.blocks[of.Path] = blocks
	return blocks
}
