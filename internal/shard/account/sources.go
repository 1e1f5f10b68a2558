package account

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

// Sources divides the bytes that have been read of remote files by where they came from.
type Sources struct {
	Cache int64 `json:"cache_bytes"`
	// SameNode came from a DataNode on the reader's node.
	SameNode  int64 `json:"same_node_bytes"`
	Elsewhere int64 `json:"elsewhere_bytes"`
}

// Plus returns the sum of two counts.
func (s Sources) Plus(more Sources) Sources {
	return Sources{s.Cache + more.Cache, s.SameNode + more.SameNode, s.Elsewhere + more.Elsewhere}
}

// Since returns what a running count has gained on an earlier reading. No count is negative.
func (s Sources) Since(earlier Sources) Sources {
	return Sources{
		max(s.Cache-earlier.Cache, 0), max(s.SameNode-earlier.SameNode, 0), max(s.Elsewhere-earlier.Elsewhere, 0),
	}
}

// Total is 0 for a feed of local files.
func (s Sources) Total() int64 { return s.Cache + s.SameNode + s.Elsewhere }

// LocalShare is the part of the bytes that did not cross the network, from 0 to 1.
func (s Sources) LocalShare() float64 { return s.shareOf(s.Cache + s.SameNode) }

func (s Sources) shareOf(bytes int64) float64 { return float64(bytes) / float64(max(s.Total(), 1)) }

// String gives the share of each source.
func (s Sources) String() string {
	return fmt.Sprintf("%.0f%% from the cache, %.0f%% from a DataNode on the same node, %.0f%% from elsewhere",
		100*s.shareOf(s.Cache), 100*s.shareOf(s.SameNode), 100*s.shareOf(s.Elsewhere))
}

// maxDescribedSources keeps the summary short for a script that makes many feeds.
const maxDescribedSources = 4

// DescribeSources returns a line for each feed of remote files, or one for all of them if there are many. The lines are
// safe to print on a terminal.
func DescribeSources(feeds []Feed) (lines []string) {
	describe := func(name string, read Sources) string {
		return fmt.Sprintf("read %s of %s: %s", humanize.Bytes(uint64(read.Total())), escape.Controls(name), read)
	}
	for _, feed := range feeds {
		if feed.Sources.Total() > 0 {
			lines = append(lines, describe(feed.Name, feed.Sources))
		}
	}
	if len(lines) > maxDescribedSources {
		return []string{describe(fmt.Sprint(len(lines), " feeds"), SumSources(feeds))}
	}
	return lines
}

// SumSources adds up the sources of all feeds.
func SumSources(feeds []Feed) (sum Sources) {
	for _, feed := range feeds {
		sum = sum.Plus(feed.Sources)
	}
	return sum
}
