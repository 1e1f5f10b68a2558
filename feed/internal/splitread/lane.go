package splitread

import (
	"context"
	"errors"
	"time"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A lane reads units in order.
type lane struct {
	reader *scan.Reader
	cursor *scan.Cursor
	// units are those that have not ended, and isOpen says that the cursor is in the first.
	units  []unit.Unit
	isOpen bool
	// sharers is how many lanes share the memory for prefetching, or 0 if the lane does none itself.
	sharers int
	// turn, if it is set, is closed once the split before has been read. Until then that one needs most of the memory.
	turn <-chan struct{}
	// prefetches has an entry for each of the first units, and those have prefetchedBytes.
	prefetches      []scan.Prefetch
	prefetchedBytes int64
}

// A laneBlock is what a lane has next. Its block is nil after the last.
type laneBlock struct {
	block *scan.Block
	// gone has the files that have been passed over since the block before.
	gone []GoneFile
	err  error
}

// next returns a block that has rows or bad rows.
func (l *lane) next(ctx context.Context) (next laneBlock) {
	started, counters := time.Now(), l.reader.Counters
	defer counters.AddScanning(started)
	for len(l.units) > 0 {
		l.prefetch(ctx)
		if l.isOpen {
			next.block, next.err = l.cursor.Next(ctx)
		} else {
			next.block, next.err = l.open(ctx)
		}
		if errors.Is(next.err, scan.ErrInputChanged) && l.reader.Config.IsStream {
			next.gone, next.err = append(next.gone, GoneFile{l.units[0].Path, next.err}), nil
		}
		if next.block != nil || next.err != nil {
			return next
		}
		if len(l.prefetches) > 0 {
			l.prefetches[0].Release()
			l.prefetches = l.prefetches[1:]
			l.prefetchedBytes -= storedBytes(l.units[0])
		}
		l.units, l.isOpen = l.units[1:], false
	}
	return next
}

// prefetch announces the lane's next units. A shuffled range is left out, since it is one request in any case.
func (l *lane) prefetch(ctx context.Context) {
	const mostUnits, earlyPart = 8192, 4
	for l.sharers > 0 && len(l.prefetches) < min(len(l.units), mostUnits/l.sharers) {
		next, isFirst := l.units[len(l.prefetches)], len(l.prefetches) == 0
		share := storage.PrefetchBytes / int64(l.sharers)
		if l.prefetchedBytes >= share || l.isEarly() && l.prefetchedBytes+storedBytes(next) > share/earlyPart {
			return
		}
		var started scan.Prefetch
		if (!isFirst || !l.isOpen) && (!l.reader.Config.Shuffle || next.Range == unit.Range{}) {
			started = l.reader.Prefetch(ctx, next)
		}
		if started.IsEmpty() && !started.IsWhole && !isFirst { // it may be worth another try once a file is open
			return
		}
		l.prefetches, l.prefetchedBytes = append(l.prefetches, started), l.prefetchedBytes+storedBytes(next)
	}
}

func (l *lane) isEarly() bool {
	select {
	case <-l.turn:
		return false
	default:
		return l.turn != nil
	}
}

// readAhead sends the lane's blocks, up to the first that is nil.
func (l *lane) readAhead(ctx context.Context, to chan<- laneBlock) {
	defer l.cursor.Close()
	for {
		next := l.next(ctx)
		select {
		case to <- next:
		case <-ctx.Done():
			return
		}
		if next.block == nil {
			return
		}
	}
}

func (l *lane) open(ctx context.Context) (*scan.Block, error) {
	if from := l.units[0]; from.Range.From == 0 {
		defer l.reader.Counters.AddOpening(time.Now())
	}
	l.isOpen = true
	if err := l.cursor.Open(ctx, l.units[0]); err != nil {
		return nil, err
	}
	return l.cursor.Next(ctx)
}
