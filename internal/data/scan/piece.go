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

// ErrInputChanged says that a piece's file is no longer the one that was cut into pieces.
var ErrInputChanged = errors.New("it has been changed or removed since it was listed")

// A PieceReader reads pieces. It keeps its file open, so pieces that are taken in order cost one reading of the
// file, even if other workers have the pieces between them.
type PieceReader struct {
	reader *Reader
	source BlockSource // nil while no file is open
	last   split.Piece
	// rest, if it is not nil, has the records from offset on. Offsets add up the sizes of records, as the bounds of
	// pieces do.
	rest   *Block
	offset int64
}

// NewPieceReader returns a reader of pieces, which must be closed.
func (r *Reader) NewPieceReader() *PieceReader { return &PieceReader{reader: r} }

// Read passes each block of a piece to deliver, until deliver returns an error.
func (p *PieceReader) Read(ctx context.Context, piece split.Piece, deliver func(*Block) error) error {
	err := p.readBlocks(ctx, piece, deliver)
	if _, wasRefused := errors.AsType[*storage.ChangeError](err); wasRefused {
		// The file has changed between verify and opening it. Report that like a change before verify.
		p.Close()
		if _, changed := p.verify(ctx, piece.Cut); changed != nil {
			return changed
		}
	}
	return err
}

func (p *PieceReader) readBlocks(ctx context.Context, piece split.Piece, deliver func(*Block) error) error {
	from, to := piece.Bounds()
	if p.source == nil || p.last.First != piece.First || p.last.Index >= piece.Index {
		isChunk, err := p.open(ctx, piece)
		if err != nil {
			return err
		}
		if isChunk {
			from, to = 0, math.MaxInt64
		}
	}
	p.last = piece
	for p.offset < to {
		if p.rest == nil {
			var err error
			p.rest, err = p.source.Next()
			if p.rest == nil {
				p.Close()
				return err
			}
		}
		p.advance(from)
		own, next := p.advance(to), p.rest
		switch {
		case p.offset >= to: // any damage lies after the records, and so in a later piece
			next = p.rest.CopyOf(own)
		case p.offset < from:
			p.rest.Recycle()
			p.rest = nil
			continue
		default:
			next.Spans = own
			p.rest = nil
		}
		if err := deliver(next); err != nil {
			return err
		}
	}
	return nil
}

// advance takes the records that start before an offset out of rest.
func (p *PieceReader) advance(to int64) (passed []batch.Span) {
	spans, count := p.rest.Spans, 0
	for ; count < len(spans) && p.offset < to; count++ {
		p.offset += int64(spans[count].End-spans[count].Start) + 1
	}
	p.rest.Spans = spans[count:]
	return spans[:count]
}

// open opens a piece's file. isChunk says that it has opened only the piece, by its byte range.
func (p *PieceReader) open(ctx context.Context, piece split.Piece) (isChunk bool, err error) {
	p.Close()
	whole, err := p.verify(ctx, piece.Cut)
	if err != nil {
		return false, err
	}
	if piece.ByRange && len(piece.Joined) == 0 {
		target := Target{Path: piece.Path, Size: piece.Size, Pin: whole.Pin(piece.Path), Expected: HeadOnly}
		opened, err := p.reader.Open(ctx, p.reader.Inputs[0], target)
		if err != nil {
			return false, err
		}
		opened.Close()
		if opened.hasBoundaries() {
			whole.Chunk = piece.Step
			chunk := p.reader.openChunks(ctx, opened.File, whole, 0)
			chunk.count = int64(piece.Pieces)
			chunk.at = int64(piece.Index)
			chunk.left = 1
			p.source = chunk
			return true, nil
		}
	}
	p.source, _, err = p.reader.OpenSplit(ctx, whole, 0)
	return false, err
}

// verify makes sure that a file is the one that was cut, and returns a split that is pinned to its version.
func (p *PieceReader) verify(ctx context.Context, listed split.Cut) (whole split.Split, _ error) {
	var slack int64
	for i, path := range append([]string{listed.Path}, listed.Joined...) {
		found, err := p.reader.Store.Stat(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			return whole, fmt.Errorf("%s: %w", path, ErrInputChanged)
		} else if err != nil {
			return whole, err
		}
		if found.ModTime.Nanosecond() == 0 {
			slack += time.Second.Milliseconds() // a bucket may list milliseconds, and describe an object without
		}
		if p.reader.Config.IsStream { // those who deliver files often set their owners afterwards
			found.Fingerprint.StatusTime = 0
		}
		if i == 0 {
			whole = split.Listed(found)
		} else {
			whole = whole.JoinedWith(found)
		}
	}
	now := split.Uncut(whole)
	names := strings.Join(append([]string{listed.Path}, listed.Joined...), " or ")
	if now.Size != listed.Size || max(now.Time-listed.Time, listed.Time-now.Time) > slack {
		return whole, fmt.Errorf("%s: %w", names, ErrInputChanged)
	}
	// A stream would never take this version for a new file, so it must fail and not pass over the file. But it may
	// read a file of one piece, which cannot mix versions.
	if now.Fingerprint.Contradicts(listed.Fingerprint) && (listed.Pieces > 1 || !p.reader.Config.IsStream) {
		return whole, fmt.Errorf("%s: it has been replaced or changed since it was listed, "+
			"though its size and time are the same; %s", names, changeAdvice)
	}
	return whole, nil
}

// Close closes the open file, if there is one. A later Read opens its file again.
func (p *PieceReader) Close() {
	if p.source != nil {
		p.source.Close()
	}
	p.source, p.rest, p.offset = nil, nil, 0
}
