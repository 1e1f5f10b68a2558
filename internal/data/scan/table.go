package scan

import (
	"context"
	"math"
	"slices"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A tableSource gives a block for each chunk of some rows of a table. Such a block has no bytes. Its spans are as long
// as the decoded rows, so windows and pieces measure them as they do records.
type tableSource struct {
	ctx      context.Context
	file     *File
	features []batch.Feature
	rows     format.Selection
	kind     unique.Handle[chunkKind]
	counters *metrics.Counters
	// chunks is nil until the first block is asked for.
	chunks format.Chunks
}

// Chunks of one kind can be gathered together.
type chunkKind struct {
	format format.Format
	// binding is the key of the columns that the file's folders replace, and hasFolders says that they give any.
	binding    string
	hasFolders bool
}

func (f *File) chunkKind(features []batch.Feature) unique.Handle[chunkKind] {
	kind := chunkKind{format: f.Format}
	if len(f.folders) > 0 {
		binding := bind(features, f.described())
		kind.binding, kind.hasFolders = binding.Key(), !binding.IsEmpty()
	}
	return unique.Make(kind)
}

func (r *Reader) readTable(ctx context.Context, file *File, features []batch.Feature, bytes unit.Range) *tableSource {
	table := file.Layout.(format.Table)
	source := &tableSource{ctx: ctx, file: file, kind: file.chunkKind(features), counters: r.Counters}
	source.rows = format.Selection{To: table.Rows(), IsShuffled: r.Config.Shuffle}
	if !r.Config.OnlyCounts || r.Config.MaxBadRows > 0 { // bad rows are found only by decoding them
		source.features = file.marked(features)
	}
	if bytes.From > 0 {
		source.rows.From = table.RowAt(bytes.From)
	}
	if bytes.To > 0 {
		source.rows.To = table.RowAt(bytes.To)
	}
	return source
}

// openTableRange reads the unit's range of a table. The source ends with the range, so the cursor has no bounds.
func (c *Cursor) openTableRange(ctx context.Context, file *File) {
	table := c.reader.readTable(ctx, file, c.reader.Inputs[0].features, c.unit.Range)
	c.source, c.from, c.to, c.file = table, 0, math.MaxInt64, nil
	c.leaveToTable(table)
}

// leaveToTable lets a table do what it can do more cheaply than the cursor. It decodes no rows for other stripes,
// which its chunks would keep alive, and it gives none that are only to be counted.
func (c *Cursor) leaveToTable(table *tableSource) {
	if !c.unit.Stripe.IsWhole() {
		table.rows.Keeps = c.isNextInStripe
	} else if c.reader.Config.OnlyCounts && table.features == nil && !table.file.hasRowFilter {
		c.reader.CountedRows.Add(table.rows.To - table.rows.From)
		table.rows.To = table.rows.From
	}
}

func (s *tableSource) Next() (_ *Block, err error) {
	if s.chunks == nil && s.rows.From < s.rows.To {
		s.chunks, err = s.file.Layout.(format.Table).Read(s.ctx, s.features, s.rows)
	}
	if s.chunks == nil {
		return nil, s.file.Blame(s.ctx, err)
	}
	block := newTableBlock(s.file)
	block.kind = s.kind
	block.chunk, block.Spans, err = s.chunks.Next(block.Spans)
	if block.chunk == nil {
		block.Recycle()
		return nil, s.file.Blame(s.ctx, err)
	}
	s.counters.TableChunks.Add(1)
	return block, nil
}

func (s *tableSource) Close() {
	if s.chunks != nil {
		s.chunks.Close()
		s.chunks, s.rows = nil, format.Selection{}
	}
}

func (r Row) ref() format.Ref { return format.Ref{Chunk: r.block.chunk, Index: int(r.start)} }

// gather decodes the rows from first on for as long as they are of tables that share a gatherer, and returns where they
// end. If it fails, it returns first.
func (d *Decoder) gather(rows []Row, first int) (end int) {
	leader := rows[first].block
	decoder, _ := d.decoderOf(leader.File)
	if decoder.gatherer == nil {
		return first
	}
	refs := slices.Grow(d.refs[:0], len(rows)-first)
	for _, each := range rows[first:] {
		if each.block.kind != leader.kind {
			break
		}
		refs = append(refs, each.ref())
	}
	d.refs, end = refs, first+len(refs)
	defer clear(refs) // or it would keep chunks alive
	err := decoder.gatherer.Gather(refs, d.builder, first)
	if err != nil || leader.kind.Value().hasFolders && !d.fillRun(rows[first:end], first) {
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
