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
	// gone has the files that have been passed over, until the caller takes them.
	gone []GoneFile
}

// next returns a block that has rows or bad rows, or nil after the last.
func (l *lane) next(ctx context.Context) (next *scan.Block, err error) {
	started, counters := time.Now(), l.reader.Counters
	defer counters.AddScanning(started)
	for len(l.units) > 0 {
		if l.isOpen {
			next, err = l.cursor.Next(ctx)
		} else {
			next, err = l.open(ctx)
		}
		if errors.Is(err, scan.ErrInputChanged) && l.reader.Config.IsStream {
			l.gone, err = append(l.gone, GoneFile{l.units[0].Path, err}), nil
		}
		if next != nil || err != nil {
			return next, err
		}
		l.units, l.isOpen = l.units[1:], false
	}
	return nil, nil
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
