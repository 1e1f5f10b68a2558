package scan

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/tfrecord"
)

// canChunk says whether a file may be entered in the middle, because that cannot be misread or because the user
// allows it. Every worker must come to the same answer.
func (r *Reader) canChunk(f *OpenFile) bool {
	text, isText := f.format.(csv.Format)
	if len(r.Config.Joined) > 0 || !f.hasBoundaries() {
		return false
	}
	return r.Config.SplitFiles || isText && r.Config.MaxBadRows == 0 &&
		text.ReadsOnlyNumbers(f.ownFeatures(r.Config.Features))
}

// hasBoundaries says that record boundaries can be searched for in the middle of the file.
func (f *OpenFile) hasBoundaries() bool {
	text, isText := f.format.(csv.Format)
	return f.IsAsStored && (!isText || !text.Empty() && text.HasRecordBoundaries())
}

// A chunkSource reads a split's chunks. A chunk runs from the first record boundary at or after its nominal start
// to the first one at or after the next chunk's, so neighbours agree on where they meet. A boundary that is found
// by searching may be false. But if a chunk starts at a record and is framed without damage, the boundary at its
// end is a true one too.
type chunkSource struct {
	reader       *Reader
	ctx          context.Context
	file         *File
	from         split.Split
	findBoundary func([]byte) (int, bool)
	// body is the offset of the first record, after any header.
	body int64
	// There are count chunks, of which left have not been visited. The next is number at, and then at+stride.
	count, left, at, stride int64

	current *scanner
	stored  io.Closer
}

func (r *Reader) openChunks(ctx context.Context, opened *File, from split.Split, seed uint64) *chunkSource {
	c := &chunkSource{
		reader: r, ctx: ctx, file: opened.countingBytes(), from: from, findBoundary: example.FindRecordBoundary,
		stride: 1,
	}
	if text, isText := opened.format.(csv.Format); isText {
		c.findBoundary = csv.FindRecordBoundary
		c.body = int64(text.BodyOffset)
	}
	c.count = max((from.Size-c.body)/from.Chunk, 1)
	c.left = c.count
	if r.Config.Shuffle {
		random := rand.New(rand.NewPCG(seed, from.From<<32|uint64(from.Phase)))
		c.at = random.Int64N(c.count)
		c.stride = evenStride(c.count)
	}
	return c
}

// evenStride returns a stride that visits each of count chunks once, so that any few visits in a row lie all over
// the file. It avoids the golden ratio, by which stripes pick their chunks.
func evenStride(count int64) int64 {
	for stride := max(int64(float64(count)*(math.Sqrt2-1)), 1); ; stride++ {
		a, b := stride, count
		for b != 0 {
			a, b = b, a%b
		}
		if a == 1 {
			return stride
		}
	}
}

func (c *chunkSource) Next() (*Block, error) {
	for {
		if c.current != nil {
			if next, err := c.current.Next(); next != nil || err != nil {
				return next, err
			}
			c.Close()
		}
		if c.left == 0 {
			return nil, nil
		}
		chunk := c.at
		c.at = (c.at + c.stride) % c.count
		c.left--
		if c.from.Keeps(uint64(chunk)) {
			if err := c.openChunk(chunk); err != nil {
				return nil, err
			}
		}
	}
}

// boundarySearchBytes is how much is searched for a record boundary at a time.
const boundarySearchBytes = 4 << 10

func (c *chunkSource) openChunk(chunk int64) error {
	start, length := c.body+chunk*c.from.Chunk, c.from.Chunk
	isLast := chunk == c.count-1
	expected := length + 16*boundarySearchBytes
	if isLast {
		length, expected = math.MaxInt64, 0
	}
	target := Target{Path: c.file.Path, Pin: c.from.Pin(c.file.Path), Expected: expected}
	stored, err := c.reader.openStored(c.ctx, target, start)
	if err != nil {
		return err
	}
	c.stored = stored
	text := &boundaryReader{
		source: bufio.NewReaderSize(stored, boundarySearchBytes), findBoundary: c.findBoundary, beforeSearch: length,
	}
	if chunk > 0 {
		skipped, err := io.CopyN(io.Discard, &boundaryReader{source: text.source, findBoundary: c.findBoundary}, length)
		if !errors.Is(err, io.EOF) { // without an error, the whole chunk lies inside one record
			c.Close()
			return err
		}
		start, text.beforeSearch = start+skipped, length-skipped
	}
	c.current = &scanner{reader: c.reader, file: c.file, source: text, framer: example.NewFramerAt(start)}
	if format, isText := c.file.format.(csv.Format); isText {
		c.current.framer = format.NewFramerAt(start)
	}
	// Before the last chunk, damage cannot be told from a false boundary.
	c.current.skipsDamage = isLast && c.reader.Config.MaxBadRows > 0
	if c.reader.Config.SplitFiles {
		c.current.explain = func(damage error) error {
			return fmt.Errorf("%w; or else the file was cut by byte range inside a row, and needs split_files=False",
				damage)
		}
	}
	return nil
}

func (c *chunkSource) Close() {
	if c.stored != nil {
		_ = c.stored.Close() // it was only read
	}
	c.stored, c.current = nil, nil
}

// A boundaryReader reads beforeSearch bytes, and then on to the next record boundary.
type boundaryReader struct {
	source       *bufio.Reader
	findBoundary func([]byte) (int, bool)
	beforeSearch int64
	atBoundary   bool
}

func (r *boundaryReader) Read(buffer []byte) (int, error) {
	if r.beforeSearch == 0 && !r.atBoundary {
		window, err := r.source.Peek(boundarySearchBytes)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		at, found := r.findBoundary(window)
		switch {
		case found:
			r.beforeSearch, r.atBoundary = int64(at), true
		case err != nil:
			r.beforeSearch, r.atBoundary = int64(len(window)), true
		default: // a boundary may lie across the end of the window
			r.beforeSearch = int64(len(window) - tfrecord.HeaderSize)
		}
	}
	if r.beforeSearch == 0 {
		return 0, io.EOF
	}
	n, err := r.source.Read(buffer[:min(int64(len(buffer)), r.beforeSearch)])
	r.beforeSearch -= int64(n)
	return n, err
}
