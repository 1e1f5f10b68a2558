package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const testBlockBytes, testNodes = 128 << 20, 4

// A cluster has a member on each of its nodes, and a listing whose blocks each have one replica.
type cluster struct {
	*testing.T
	*Coordinator
	files *unit.Listing
	// nodeOf names a member's node, and calls counts those to the NameNode.
	nodeOf func(member int) string
	calls  atomic.Int64
}

func newCluster(t *testing.T, folder string, files int, size int64) *cluster {
	var listing list.Files
	for i := range files {
		listing.Add(storage.Info{Path: fmt.Sprintf("%s/%07d", folder, i), Size: size})
	}
	c := &cluster{T: t, files: unit.NewListing(&listing), nodeOf: nodeName, Coordinator: New(Config{
		Store: local.NewStore(), Tasks: make([]string, testNodes), Warn: func(string) {},
		OnPartCount: func(partcount.Count) {},
	})}
	t.Cleanup(c.Close)
	c.listings = []*listed{newListed(core.Request{Feed: "feed"}.FeedKey(), 0, c.files)}
	c.locality.locate = func(_ context.Context, path string) (blocks []storage.Block, _ error) {
		c.calls.Add(1)
		for offset := int64(0); offset < size; offset += testBlockBytes {
			host := strings.ToUpper(nodeName(holderOf(path, offset)))
			blocks = append(blocks, storage.Block{Offset: offset, Size: testBlockBytes, Hosts: []string{host, "an address"}})
		}
		return blocks, nil
	}
	return c
}

func nodeName(member int) string { return fmt.Sprint("node", member) }

func holderOf(path string, offset int64) int {
	return (int(path[len(path)-1]) + int(offset/testBlockBytes)) % testNodes
}

// read has the members take turns, starting with the first, until an epoch is over. It returns each one's units.
func (c *cluster) read(epoch, first int, tail core.Tail, isCached bool) (units [testNodes][]unit.Unit) {
	call := func(member int, request core.Request) core.Response {
		request.Feed, request.Session = "feed", fmt.Sprint(epoch)
		response, err := c.Task(member)(c.Context(), request)
		if err != nil {
			c.Fatal(err)
		}
		return response
	}
	for member := range testNodes {
		call(member, core.Request{Join: &core.Join{
			Iteration: epoch,
			Config:    core.Config{Tail: tail, Epochs: core.Epochs{First: epoch, End: epoch + 1, Nominal: epoch}},
			Demand: plan.Demand{
				Epochs: 1, Lanes: 1, IsInStep: tail != core.Keep, Sample: unit.Sample{IsSeekable: true},
			},
		}})
	}
	var bytes float64
	for turn := 0; ; turn++ {
		member := (first + turn) % testNodes
		asked := core.Acquire{Number: turn / testNodes, Node: []string{c.nodeOf(member)}, IsCached: isCached}
		lease := call(member, core.Request{Acquire: &asked}).Lease
		if lease == nil {
			break
		}
		for _, each := range slices.Concat(lease.Split.Lanes...) {
			units[member], bytes = append(units[member], each), bytes+each.Bytes()
		}
	}
	if want := float64(c.files.Len()) * float64(c.files.Size(0)); bytes != want {
		c.Fatalf("%.0f bytes were leased of %.0f", bytes, want)
	}
	return units
}

// shareOf returns the part of the units that pass a test.
func shareOf(units [testNodes][]unit.Unit, passes func(member int, part unit.Unit) bool) float64 {
	var passed, all float64
	for member, own := range units {
		for _, each := range own {
			all += each.Bytes()
			if passes(member, each) {
				passed += each.Bytes()
			}
		}
	}
	return passed / all
}

func isOnOwnNode(member int, part unit.Unit) bool {
	return holderOf(part.Path, part.Range.From) == member
}

func TestMembersGetTheBlocksOfTheirNodes(t *testing.T) {
	c := newCluster(t, "hdfs:///data", 12, 512<<20)
	for epoch := range 2 {
		if share := shareOf(c.read(epoch, 0, core.Keep, false), isOnOwnNode); share < 0.95 {
			t.Errorf("only %.2f of epoch %d was local", share, epoch)
		}
	}
	if c.calls.Load() != 12 {
		t.Errorf("%d calls to the NameNode for 12 files", c.calls.Load())
	}
}

func TestMembersGetWhatTheirNodesHaveCached(t *testing.T) {
	c := newCluster(t, "s3://bucket", 4, 256<<20)
	first := c.read(0, 0, core.Keep, true)
	share := shareOf(c.read(1, 1, core.Keep, true), func(member int, part unit.Unit) bool {
		return slices.ContainsFunc(first[member], func(u unit.Unit) bool { return u.Path == part.Path && u.Range == part.Range })
	})
	if share != 1 || c.calls.Load() != 0 {
		t.Errorf("%.2f went to the same node, with %d calls to a NameNode", share, c.calls.Load())
	}
}

func TestNothingIsLocatedInVain(t *testing.T) {
	for name, test := range map[string]struct {
		size      int64
		tail      core.Tail
		isOneNode bool
	}{
		"in lock-step": {1 << 30, core.Pad, false},
		"on one node":  {1 << 30, core.Keep, true},
		"small files":  {1 << 20, core.Keep, false},
	} {
		c := newCluster(t, "hdfs:///data", 8, test.size)
		if test.isOneNode {
			c.nodeOf = func(int) string { return nodeName(0) }
		}
		for _, own := range c.read(0, 0, test.tail, false) {
			if !slices.IsSortedFunc(own, func(a, b unit.Unit) int { return strings.Compare(a.Path, b.Path) }) {
				t.Errorf("%s: the files are out of order", name)
			}
		}
		if c.calls.Load() > 0 {
			t.Errorf("%s: %d calls to the NameNode", name, c.calls.Load())
		}
	}
}

func TestAFailingNameNodeIsLeftAlone(t *testing.T) {
	c := newCluster(t, "hdfs:///data", 8, 128<<20)
	c.locality.locate = func(context.Context, string) ([]storage.Block, error) {
		c.calls.Add(1)
		return nil, errors.New("in safe mode")
	}
	c.read(0, 0, core.Keep, false)
	if c.calls.Load() != 1 {
		t.Errorf("%d calls", c.calls.Load())
	}
}

func TestLocationsTakeBoundedMemory(t *testing.T) {
	c := newCluster(t, "hdfs:///data", maxBlocks, minLocatedBytes)
	for i := range c.files.Len() {
		c.locality.blocksOf(t.Context(), c.files.At(i))
	}
	if kept := len(c.locality.blocks); kept == 0 || kept > maxBlocks/2 {
		t.Errorf("%d files are remembered", kept)
	}
}

// Going back in such a file would mean reading it from its start again.
func TestPiecesOfAFileThatIsReadFromItsStartKeepTheirOrder(t *testing.T) {
	const size, pieces = 16 * testBlockBytes, 24
	c := newCluster(t, "hdfs:///data", 1, size)
	var splits []int
	for number := range pieces {
		splits = append(splits, number)
	}
	for supply, test := range []struct {
		path      string
		joined    []string
		isInOrder bool
	}{
		{"hdfs:///a.csv", nil, false},
		{"hdfs:///a.csv.gz", nil, true},
		{"hdfs:///b.csv", []string{"hdfs:///labels.csv"}, true},
	} {
		file := unit.Cut{Path: test.path, Size: size, Pieces: pieces, Joined: test.joined}
		splitOf := func(number int) (plan.Split, error) {
			return plan.Split{Lanes: [][]unit.Unit{{unit.Piece{Cut: file, Index: number}.Unit()}}}, nil
		}
		var preferred []int
		for len(c.locality.epochs[epochKey{supply: supply}]) < pieces { // one request may weigh only some
			preferred = c.locality.nearest(t.Context(), epochKey{supply: supply}, []string{nodeName(1)}, splits, splitOf)
		}
		if slices.Equal(preferred, splits[:maxPreferred]) != test.isInOrder {
			t.Errorf("of %s, the pieces %v are preferred", test.path, preferred)
		}
	}
}
