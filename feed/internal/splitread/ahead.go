package splitread

import (
	"time"

	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A stream hides the wait for storage in two ways, neither of which changes the order of its rows.
//
// It tells a bucket's store which units come next, and the store fetches their bytes. That takes no memory for codecs
// or blocks, so it can go far ahead. Where that cannot be done, it opens more files once they prove slow to start.
const (
	// maxPrefetchedUnits keeps every request of the store busy, however slow the first is.
	maxPrefetchedUnits = 256
	// slowOpening is far longer than a file takes to come from the page cache.
	slowOpening = time.Millisecond
)

// Reading and framing are about a third of the work, so one goroutine cannot do them for many decoding threads. Several
// then each frame a unit, and keep its blocks until their turn. With few threads that would only cost cache misses.
const (
	threadsPerFramer, mostFramers = 3, 4
	aheadBytes                    = readAheadBytes / mostFramers
	aheadBlocks                   = aheadBytes / scan.DefaultBlockBytes
)

func (s *Stream) framers() int { return min(s.reader.Config.Threads/threadsPerFramer, mostFramers) }

// framesAhead leaves out buckets, whose prefetching has the memory for reading ahead, and storage that is so slow that
// the memory is better spent on more open files.
func (s *Stream) framesAhead(of *unit.Unit) bool {
	return s.framers() > 1 && s.openFiles == 0 && s.pacer.width <= mostFramers && of != nil &&
		!s.reader.ExpectsTable(*of) && !s.reader.Store.ReadsInParts(of.Path)
}

func roomFor(block *scan.Block) int64 {
	return int64(min(block.Footprint(), aheadBytes))
}

// prefetch announces the waiting segments, and takes further leases for as long as that is of use.
func (s *Stream) prefetch() error {
	for len(s.open) > 0 && s.prefetched < maxPrefetchedUnits && s.prefetchedBytes < storage.PrefetchBytes {
		if s.prefetched == len(s.waiting) {
			// Without the second test, little data would be fetched for many epochs at once.
			if s.prefetched == 0 && !s.canPrefetch(s.last) || s.latest.Epoch > s.open[0].lease.Epoch {
				return nil
			}
			if isTaken, err := s.takeLease(); !isTaken {
				return err
			}
		}
		next := s.waiting[s.prefetched]
		if !s.canPrefetch(next) {
			return nil
		}
		next.prefetch = s.reader.Prefetch(s.ctx, *next.unit)
		if next.prefetch.IsEmpty() && !next.prefetch.IsWhole {
			return nil
		}
		s.prefetched++
		s.prefetchedBytes += storedBytes(*next.unit)
	}
	return nil
}

func (s *Stream) canPrefetch(of *segment) bool {
	return of.unit != nil && of.unit.Piece == nil && !of.lease.isBrief && s.reader.Store.ReadsInParts(of.unit.Path)
}

// storedBytes is how much of a file is read for a unit. A stripe takes all of it.
func storedBytes(of unit.Unit) int64 {
	of.Stripe = unit.Stripe{}
	return int64(of.Bytes())
}

// A pacer finds how many files should be open.
type pacer struct {
	width int
	// The other fields are about the files that have ended since width was last considered.
	files  int
	waited time.Duration
	before metrics.Totals
}

// noteEnd is told of each file whose reader had to make its own requests. It opens more if the stream keeps waiting
// for files whose time goes into reaching storage.
func (p *pacer) noteEnd(path string, counters *metrics.Counters) {
	const growth, notableWait = 4, 0.1
	p.files++
	if p.files < 2*usualOpenFiles || p.files < p.width {
		return
	}
	now := counters.Totals(0)
	spent := now.Since(p.before)
	isSlow := spent.Reading >= float64(p.files)*slowOpening.Seconds() && spent.Reading >= spent.Scanning*3/4 &&
		spent.Opening >= spent.Scanning/2
	if isSlow && p.waited.Seconds() >= notableWait*spent.Elapsed {
		p.width = min(growth*p.width, mostOpenFiles(path))
	}
	p.files, p.waited, p.before = 0, 0, now
}

// mostOpenFiles spares a NameNode, which all the tasks of a cluster share.
func mostOpenFiles(path string) int {
	if scheme := storage.Parse(path).Scheme; scheme == "hdfs" || scheme == "viewfs" {
		return plan.FewLanes
	}
	return maxOpenFiles
}

// lanesAtOnce is how many lanes of a shuffled split are read side by side. In a bucket that is nearly all, since each
// lane's part of a window is little more than one wait for a request.
func (s *Stream) lanesAtOnce(lanes []*windowLane) int {
	if s.openFiles > 0 {
		return s.openFiles
	}
	var window int64
	for _, each := range lanes {
		if each.isSpent || len(each.units) == 0 {
			continue
		}
		switch next := each.units[0]; {
		case !s.reader.Store.ReadsInParts(next.Path):
			return plan.FewLanes
		case next.Size > storage.SmallFileBytes && s.reader.ExpectsTable(next): // each makes many requests at once
			return 2 * plan.FewLanes
		}
		window += each.quota
	}
	// Each takes a whole block while it reads.
	return int(max(window, readAheadBytes)/scan.DefaultBlockBytes) + 1
}
