package scan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

var ErrInputChanged = errors.New("it has been changed or removed since it was listed")

// A PieceReader reads pieces. It keeps its file open, so pieces that are taken in order cost one
// reading of it, whoever has those between them.
type PieceReader struct {
	Reader
	source BlockSource // nil while no file is open
	last   split.Piece
	// rest has the records from place on, if it is not nil.
	rest   *Block
	offset int64
}

// Read passes on each block of a piece.
func (c *PieceReader) Read(ctx context.Context, piece split.Piece, deliver func(*Block) error) error {
	err := c.readBlocks(ctx, piece, deliver)
	if _, wasRefused := errors.AsType[*storage.ChangeError](err); wasRefused {
		// The file has changed between the look at it and its opening, which is as if it had changed before.
		c.Close()
		if _, changed := c.verify(ctx, piece.Cut); changed != nil {
			return changed
		}
	}
	return err
}

func (c *PieceReader) readBlocks(ctx context.Context, piece split.Piece, deliver func(*Block) error) error {
	from, to := piece.Bounds()
	if c.source == nil || c.last.First != piece.First || c.last.Index >= piece.Index {
		isChunk, err := c.open(ctx, piece)
		if err != nil {
			return err
		}
		if isChunk {
			from, to = 0, math.MaxInt64
		}
	}
	for c.last = piece; c.offset < to; {
		if c.rest == nil {
			var err error
			c.rest, err = c.source.Next()
			if c.rest == nil {
				c.Close()
				return err
			}
		}
		c.advance(from)
		own, next := c.advance(to), c.rest
		switch {
		case c.offset >= to: // any damage lies after the records, and so in a later piece
			next = c.rest.CopyOf(own)
		case c.offset < from:
			c.rest.Recycle()
			c.rest = nil
			continue
		default:
			next.Spans, c.rest = own, nil
		}
		if err := deliver(next); err != nil {
			return err
		}
	}
	return nil
}

// advance takes the records that start before a place out of rest.
func (c *PieceReader) advance(to int64) (passed []batch.Span) {
	spans, count := c.rest.Spans, 0
	for ; count < len(spans) && c.offset < to; count++ {
		c.offset += int64(spans[count].End-spans[count].Start) + 1
	}
	c.rest.Spans = spans[count:]
	return spans[:count]
}

// open also says whether it has opened the piece alone, by its byte range.
func (c *PieceReader) open(ctx context.Context, piece split.Piece) (isChunk bool, err error) {
	c.Close()
	whole, err := c.verify(ctx, piece.Cut)
	if err != nil {
		return false, err
	}
	c.listed = &whole
	if piece.Seams && len(piece.Joined) == 0 {
		opened, err := c.Reader.Open(ctx, c.Inputs[0], piece.Path, piece.Size, 2*headBytes)
		if err != nil {
			return false, err
		}
		opened.Close()
		if opened.hasBoundaries() {
			whole.Chunk = piece.Step
			chunk := c.openChunks(ctx, opened.File, whole)
			chunk.count, chunk.at, chunk.left = int64(piece.Pieces), int64(piece.Index), 1
			c.source = chunk
			return true, nil
		}
	}
	c.source, _, err = c.openSplit(ctx, whole)
	return false, err
}

// verify makes sure that a file is the one that was cut, and returns the split that holds reading to that version.
func (c *PieceReader) verify(ctx context.Context, listed split.Cut) (whole split.Split, _ error) {
	var slack int64
	for i, path := range append([]string{listed.Path}, listed.Joined...) {
		found, err := c.Store.Stat(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return whole, fmt.Errorf("%s: %w", path, ErrInputChanged)
		} else if err != nil {
			return whole, err
		}
		if found.ModTime.Nanosecond() == 0 {
			slack += time.Second.Milliseconds() // a bucket may list milliseconds, and describe an object without
		}
		if c.spec.isStream() { // those who deliver files often set their owners afterwards
			found.Fingerprint.StatusTime = 0
		}
		if i == 0 {
			whole = split.Listed(found)
		} else {
			whole = whole.Beside(found)
		}
	}
	now, names := split.Uncut(whole), strings.Join(append([]string{listed.Path}, listed.Joined...), " or ")
	if now.Size != listed.Size || max(now.Time-listed.Time, listed.Time-now.Time) > slack {
		return whole, fmt.Errorf("%s: %w", names, ErrInputChanged)
	}
	// A stream would never take this for a new file, so it must not pass over it. One piece cannot mix versions.
	if now.Fingerprint.Contradicts(listed.Fingerprint) && (listed.Pieces > 1 || !c.spec.isStream()) {
		return whole,
			fmt.Errorf("%s: it has been replaced or changed since it was listed, though its size and time are the same; %s", names, changeAdvice)
	}
	return whole, nil
}

func (c *PieceReader) Close() {
	if c.source != nil {
		c.source.Close()
	}
	c.source, c.rest, c.offset = nil, nil, 0
}
