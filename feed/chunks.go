package feed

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
func (r reader) canChunk(f *openFile) bool {
	text, isText := f.form.(csv.Form)
	if len(r.spec.Joined) > 0 || !f.hasSeams() {
		return false
	}
	return r.spec.SplitFiles || isText && r.spec.MaxBadRows == 0 &&
		text.ReadsOnlyNumbers(f.ownFeatures(r.spec.Features))
}

// hasSeams says that a place in the middle of the file can look like a record's start.
func (f *openFile) hasSeams() bool {
	text, isText := f.form.(csv.Form)
	return f.isAsStored && (!isText || !text.Empty() && text.HasSeams())
}

// A chunkSource reads a split's chunks. A chunk runs from the first seam at or after its nominal
// start to the first at or after the next one's, so neighbours agree on where they meet. If a
// chunk starts at a record and is framed cleanly, the seam at its end is a record's start too.
type chunkSource struct {
	reader
	ctx      context.Context
	file     *file
	from     split.Split
	findSeam func([]byte) (int, bool)
	body     int64
	// The chunks are visited in strides, from any one, until none is left.
	count, left, at, stride int64

	current *scanner
	stored  io.Closer
}

func (r reader) openChunks(ctx context.Context, opened *file, from split.Split) *chunkSource {
	c := &chunkSource{
		reader: r, ctx: ctx, file: opened.countingBytes(), from: from, findSeam: example.FindSeam, stride: 1,
	}
	if text, isText := opened.form.(csv.Form); isText {
		c.findSeam, c.body = csv.FindSeam, int64(text.Body())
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

func (c *chunkSource) next() (*block, error) {
	for {
		if c.current != nil {
			if next, err := c.current.next(); next != nil || err != nil {
				return next, err
			}
			c.close()
		}
		if c.left == 0 {
			return nil, nil
		}
		chunk := c.at
		c.at, c.left = (c.at+c.stride)%c.count, c.left-1
		if c.from.Keeps(uint64(chunk)) {
			if err := c.enter(chunk); err != nil {
				return nil, err
			}
		}
	}
}

// seamWindow is how much is searched for a seam at a time.
const seamWindow = 4 << 10

func (c *chunkSource) enter(chunk int64) error {
	start, length, isLast := c.body+chunk*c.from.Chunk, c.from.Chunk, chunk == c.count-1
	expected := length + 16*seamWindow
	if isLast {
		length, expected = math.MaxInt64, 0
	}
	stored, err := c.openStored(c.ctx, c.file.path, start, expected)
	if err != nil {
		return err
	}
	c.stored = stored
	text := &seamReader{source: bufio.NewReaderSize(stored, seamWindow), findSeam: c.findSeam, beforeSearch: length}
	if chunk > 0 {
		skipped, err := io.CopyN(io.Discard, &seamReader{source: text.source, findSeam: c.findSeam}, length)
		if !errors.Is(err, io.EOF) { // unless it is a fault, the whole chunk lies inside one record
			c.close()
			return err
		}
		start, text.beforeSearch = start+skipped, length-skipped
	}
	c.current = &scanner{
		reader:     c.reader,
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

func (c *chunkSource) close() {
	if c.stored != nil {
		_ = c.stored.Close() // it was only read
	}
	c.stored, c.current = nil, nil
}

// A seamReader ends at the first seam after some bytes.
type seamReader struct {
	source       *bufio.Reader
	findSeam     func([]byte) (int, bool)
	beforeSearch int64
	atSeam       bool
}

func (r *seamReader) Read(buffer []byte) (int, error) {
	if r.beforeSearch == 0 && !r.atSeam {
		window, err := r.source.Peek(seamWindow)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		at, found := r.findSeam(window)
		switch {
		case found:
			r.beforeSearch, r.atSeam = int64(at), true
		case err != nil:
			r.beforeSearch, r.atSeam = int64(len(window)), true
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
