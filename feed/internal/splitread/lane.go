package splitread

import (
	"context"
	"errors"
	"time"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A lane reads units in order.
type lane struct {
	reader *scan.Reader
	cursor *scan.Cursor
	// units are those that have not ended, and isOpen says that the cursor is in the first.
	units  []unit.Unit
	isOpen bool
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
		l.units, l.isOpen = l.units[1:], false
	}
	return next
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
