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

// canChunk says whether a file may be entered in the middle: where that cannot be misread, or the
// user allows it. Every worker must come to the same answer.
func (r Reader) canChunk(f *OpenFile) bool {
	text, isText := f.form.(csv.Form)
	if len(r.spec.Joined) > 0 || !f.hasBoundaries() {
		return false
	}
	return r.spec.SplitFiles || isText && r.spec.MaxBadRows == 0 &&
		text.ReadsOnlyNumbers(f.ownFeatures(r.spec.Features))
}

// hasBoundaries says that a place in the middle of the file can look like a record's start.
func (f *OpenFile) hasBoundaries() bool {
	text, isText := f.form.(csv.Form)
	return f.IsAsStored && (!isText || !text.Empty() && text.HasSeams())
}

// A chunkSource reads a split's chunks. A chunk runs from the first seam at or after its nominal
// start to the first at or after the next one's, so neighbours agree on where they meet. If a
// chunk starts at a record and is framed cleanly, the seam at its end is a record's start too.
type chunkSource struct {
	Reader
	ctx          context.Context
	file         *File
	from         split.Split
	findBoundary func([]byte) (int, bool)
	body         int64
	// The chunks are visited in strides, from any one, until none is left.
	count, left, at, stride int64

	current *scanner
	stored  io.Closer
}

func (r Reader) openChunks(ctx context.Context, opened *File, from split.Split) *chunkSource {
	c := &chunkSource{
		Reader: r, ctx: ctx, file: opened.countingBytes(), from: from, findBoundary: example.FindSeam, stride: 1,
	}
	if text, isText := opened.form.(csv.Form); isText {
		c.findBoundary, c.body = csv.FindSeam, int64(text.Body())
	}
	c.count = max((from.Size-c.body)/from.Chunk, 1)
	c.left = c.count
	if r.spec.Shuffle {
		c.at, c.stride = rand.New(rand.NewPCG(r.seed, from.From<<32|uint64(from.Phase))).
			Int64N(c.count), evenStride(c.count)
	}
	return c
}

// evenStride visits each of count places once, and any few in a row lie all over. It avoids the
// golden ratio, by which stripes pick their chunks.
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
		c.at, c.left = (c.at+c.stride)%c.count, c.left-1
		if c.from.Keeps(uint64(chunk)) {
			if err := c.openChunk(chunk); err != nil {
				return nil, err
			}
		}
	}
}

// boundarySearchBytes is how much is searched for a seam at a time.
const boundarySearchBytes = 4 << 10

func (c *chunkSource) openChunk(chunk int64) error {
	start, length, isLast := c.body+chunk*c.from.Chunk, c.from.Chunk, chunk == c.count-1
	expected := length + 16*boundarySearchBytes
	if isLast {
		length, expected = math.MaxInt64, 0
	}
	stored, err := c.openStored(c.ctx, c.file.Path, start, expected)
	if err != nil {
		return err
	}
	c.stored = stored
	text := &boundaryReader{source: bufio.NewReaderSize(stored, boundarySearchBytes), findBoundary: c.findBoundary, beforeSearch: length}
	if chunk > 0 {
		skipped, err := io.CopyN(io.Discard, &boundaryReader{source: text.source, findBoundary: c.findBoundary}, length)
		if !errors.Is(err, io.EOF) { // unless it is a fault, the whole chunk lies inside one record
			c.Close()
			return err
		}
		start, text.beforeSearch = start+skipped, length-skipped
	}
	c.current = &scanner{
		Reader:     c.Reader,
		file:       c.file,
		source:     text,
		framer:     example.NewFramerAt(start),
		blockBytes: c.spec.sizes.block,
	}
	if form, isText := c.file.form.(csv.Form); isText {
		c.current.framer = form.NewFramerAt(start)
	}
	// Before the last chunk, damage cannot be told from a seam that does not meet.
	c.current.skipsDamage = isLast && c.spec.MaxBadRows > 0
	if c.spec.SplitFiles {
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

// A boundaryReader ends at the first seam after some bytes.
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
		default: // a seam may show only in part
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
