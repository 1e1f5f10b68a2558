package scan

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A tableSource gives a block for each chunk of some rows of a table. Such a block has no bytes. Its spans are of equal
// length, as if the decoded rows lay end to end, so windows and pieces measure them as they do records.
type tableSource struct {
	ctx      context.Context
	file     *File
	features []batch.Feature
	// The rows from next on and before end have not been given yet.
	next, end int64
	// chunks is nil until the first block is asked for.
	chunks format.Chunks
}

func (r *Reader) readTable(ctx context.Context, file *File, features []batch.Feature, bytes unit.Range) *tableSource {
	table := file.Layout.(format.Table)
	source := &tableSource{ctx: ctx, file: file, end: table.Rows()}
	if !r.Config.OnlyCounts || r.Config.MaxBadRows > 0 { // bad rows are found only by decoding them
		source.features = file.marked(features)
	}
	if bytes.From > 0 {
		source.next = table.RowAt(bytes.From)
	}
	if bytes.To > 0 {
		source.end = table.RowAt(bytes.To)
	}
	return source
}

// openTableRange reads the unit's range of a table. The source ends with the range, so the cursor has no bounds.
func (c *Cursor) openTableRange(ctx context.Context, file *File) {
	c.source = c.reader.readTable(ctx, file, c.reader.Inputs[0].features, c.unit.Range)
	c.from, c.to, c.seekable = 0, math.MaxInt64, nil
}

func (s *tableSource) Next() (_ *Block, err error) {
	if s.next == s.end {
		return nil, nil
	}
	if s.chunks == nil {
		s.chunks, err = s.file.Layout.(format.Table).Read(s.ctx, s.features, s.next, s.end)
		if err != nil {
			s.chunks = nil
			return nil, s.file.blame(s.ctx, err)
		}
	}
	chunk, err := s.chunks.Next()
	if err != nil {
		return nil, s.file.blame(s.ctx, err)
	}
	if chunk == nil || int64(chunk.Rows()) > s.end-s.next {
		return nil, s.file.ErrorAt(s.next+1, errRowCount)
	}
	size := max(chunk.RowBytes(), 1)
	if chunk.Rows()*size > math.MaxUint32 {
		return nil, s.file.ErrorAt(s.next+1, fmt.Errorf("%d rows take more than 4 GiB", chunk.Rows()))
	}
	block := &Block{File: s.file, chunks: []format.Chunk{chunk}, Spans: make([]batch.Span, chunk.Rows())}
	for i := range block.Spans {
		s.next++
		block.Spans[i] = batch.Span{Start: uint32(i * size), End: uint32((i + 1) * size), Position: s.next}
	}
	return block, nil
}

var errRowCount = errors.New("the file does not have as many rows as it says")

func (s *tableSource) Close() {
	if s.chunks != nil {
		s.chunks.Close()
	}
}

// index is the number of a table's row in its chunk.
func (r Row) index() int { return int(r.start / (r.end - r.start)) }

// gather decodes the rows from first on for as long as they are of tables that share a gatherer, and returns where they
// end. If it fails, it returns first.
func (d *Decoder) gather(rows []Row, first int) (end int) {
	start, _ := d.decoderOf(rows[first].block.File)
	shared, hasFolders := start.gatherer, false
	if shared == nil {
		return first
	}
	for end = first; end < len(rows); end++ {
		each := rows[end]
		decoder, _ := d.decoderOf(each.block.File)
		if decoder.gatherer != shared {
			break
		}
		hasFolders = hasFolders || decoder.folders != nil
		d.refs = append(d.refs, format.Ref{Chunk: each.block.chunks[0], Index: each.index()})
	}
	err := shared.Gather(d.refs, d.builder, first)
	clear(d.refs) // or it would keep chunks alive
	d.refs = d.refs[:0]
	if err != nil || hasFolders && !d.fillRun(rows[first:end], first) {
		return first
	}
	return end
}

// A tableDecoder gathers rows of tables, also one by one.
type tableDecoder struct {
	format.Gatherer
	single [1]format.Ref
}

func (d *tableDecoder) gatherOne(from format.Ref, into *batch.Builder, row int) error {
	d.single[0] = from
	defer clear(d.single[:])
	return d.Gather(d.single[:], into, row)
}
