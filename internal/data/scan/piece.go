package scan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// ErrInputChanged says that a piece's file is no longer the one that was cut into pieces.
var ErrInputChanged = errors.New("it has been changed or removed since it was listed")

// openPiece opens a piece's file, unless the cursor is before the piece in it.
func (c *Cursor) openPiece(ctx context.Context, piece unit.Piece) error {
	c.from, c.to = piece.Bounds()
	if c.source != nil {
		return nil
	}
	whole, err := c.reader.verify(ctx, piece.Cut)
	if err == nil {
		err = c.openVerified(ctx, piece, whole)
	}
	if _, wasRefused := errors.AsType[*storage.ChangeError](err); wasRefused {
		// The file has changed between verify and opening it. Report that like a change before verify.
		if _, changed := c.reader.verify(ctx, piece.Cut); changed != nil {
			return changed
		}
	}
	return err
}

func (c *Cursor) openVerified(ctx context.Context, piece unit.Piece, whole unit.Unit) (err error) {
	if len(piece.Joined) > 0 {
		c.source, err = c.reader.OpenWhole(ctx, whole)
		return err
	}
	if piece.ByRange || piece.Pieces > 1 && c.reader.expectsTable(c.reader.Inputs[0], whole.Path) {
		file, err := c.reader.seekableOf(ctx, whole)
		if err != nil {
			return err
		}
		if bounds, isRange := rangeOf(piece, file); isRange {
			c.unit, c.file = whole, file
			c.unit.Range = bounds
			return c.openRange(ctx)
		}
	}
	if c.isFarFrom(piece) && !codec.HasSuffix(whole.Path) {
		file, err := c.reader.seekableOf(ctx, whole)
		if err != nil {
			return err
		}
		if file != nil && !file.IsTable() {
			return c.enterPiece(ctx, file)
		}
	}
	target := Target{Path: whole.Path, Size: whole.Size, Pin: whole.Pin(whole.Path)}
	if c.reader.prescans.hasPeers && c.to != math.MaxInt64 && !codec.HasSuffix(whole.Path) {
		target.Expected = c.to + HeadBytes
	}
	opened, err := c.reader.Open(ctx, c.reader.Inputs[0], target)
	if err != nil {
		return err
	}
	if opened.IsTable() { // its ranges are always exact
		opened.Close()
		c.unit.Range, _ = rangeOf(piece, &seekableFile{File: opened.File})
		c.openTableRange(ctx, opened.File)
		return nil
	}
	if piece.Pieces > 1 {
		c.scanFromStart(ctx, opened)
	} else {
		c.source = c.reader.Scan(ctx, opened)
	}
	return nil
}

// isFarFrom says that entering a file at a piece is cheaper than reading on to it.
func (c *Cursor) isFarFrom(piece unit.Piece) bool {
	from, _ := piece.Bounds()
	return from-c.offset > int64(c.reader.Config.BlockBytes)
}

func (c *Cursor) enterPiece(ctx context.Context, file *seekableFile) error {
	entry, err := c.reader.entryOf(ctx, file, c.unit)
	if err != nil {
		return err
	}
	c.file, c.offset = file, entry.Start.Sizes
	return c.enterAt(ctx, entry.Start)
}

// rangeOf returns the bytes of a piece that was cut by range, if its file can be read so. Ledgers and results store
// such pieces, so their bounds must not change.
func rangeOf(piece unit.Piece, file *seekableFile) (_ unit.Range, isRange bool) {
	if file == nil {
		return unit.Range{}, false
	}
	var first int64
	if !file.IsTable() {
		framing := file.Framing()
		if !piece.ByRange || !framing.HasBoundaries {
			return unit.Range{}, false
		}
		first = framing.Body + framing.Separator
	}
	bounds := unit.Range{Stride: piece.Step}
	if piece.Index > 0 {
		bounds.From = first + int64(piece.Index)*piece.Step
	}
	if piece.Index < piece.Pieces-1 {
		bounds.To = first + int64(piece.Index+1)*piece.Step
	}
	return bounds, true
}

// verify makes sure that a file is the one that was cut, and returns a unit that is pinned to its version.
func (r *Reader) verify(ctx context.Context, listed unit.Cut) (whole unit.Unit, _ error) {
	var slack int64
	for i, path := range append([]string{listed.Path}, listed.Joined...) {
		found, err := r.Store.Stat(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return whole, fmt.Errorf("%s: %w", path, ErrInputChanged)
		} else if err != nil {
			return whole, err
		}
		if found.ModTime.Nanosecond() == 0 {
			slack += time.Second.Milliseconds() // a bucket may list milliseconds, and describe an object without
		}
		if r.Config.IsStream { // those who deliver files often set their owners afterwards
			found.Fingerprint.StatusTime = 0
		}
		if i == 0 {
			whole = unit.Listed(found)
		} else {
			whole = whole.JoinedWith(found)
		}
	}
	now := unit.Uncut(whole)
	names := strings.Join(append([]string{listed.Path}, listed.Joined...), " or ")
	if now.Size != listed.Size || max(now.Time-listed.Time, listed.Time-now.Time) > slack {
		return whole, fmt.Errorf("%s: %w", names, ErrInputChanged)
	}
	// A stream would never take this version for a new file, so it must fail and not pass over the file. But it may
	// read a file of one piece, which cannot mix versions.
	if now.Fingerprint.Contradicts(listed.Fingerprint) && (listed.Pieces > 1 || !r.Config.IsStream) {
		return whole, fmt.Errorf("%s: it has been replaced or changed since it was listed, "+
			"though its size and time are the same; %s", names, changeAdvice)
	}
	return whole, nil
}
