package scan

import (
	"errors"
	"fmt"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/kernel"
	"github.com/treadle-ml/treadle/internal/data/partition"
)

// maxCachedDecoders bounds what files with ever new headers can make a thread remember.
const maxCachedDecoders = 64

// Shuffled rows lie all over a window, so the start of each is prefetched. The CPU prefetches the rest by itself.
const prefetchedRows, prefetchedBytes = 2, 1024

// A Decoder decodes whole batches straight into their memory. It is not safe for concurrent use.
type Decoder struct {
	config   Config
	builder  *batch.Builder
	byLayout map[decoderKey]rowDecoder
	// byFile saves hashing a long header for each row of a shuffled batch.
	byFile      map[*File]fileDecoder
	lastFile    *File
	lastDecoder fileDecoder
	run         batch.Run
	refs        []format.Ref
}

// Files share a decoder if they have one layout, and their folders replace the same columns.
type decoderKey struct {
	layout  any
	binding string
}

// layoutKey is equal for the files that can share a decoder.
func (f *File) layoutKey() (key any) {
	switch {
	case f.joined != nil:
		for _, input := range f.joined {
			key = [2]any{key, input.layoutKey()}
		}
		return key
	case f.IsTable():
		return f.Format
	default:
		return f.Layout
	}
}

// A rowDecoder decodes a file's own columns. One of its fields is set.
type rowDecoder struct {
	own      batch.Decoder
	gatherer *tableDecoder
	inputs   *joinedDecoder
}

func (f *File) newDecoder(features []batch.Feature) (decoder rowDecoder, err error) {
	switch layout := f.Layout.(type) {
	case format.Records:
		decoder.own, err = layout.NewDecoder(features)
	case format.Table:
		decoder.gatherer = &tableDecoder{}
		decoder.gatherer.Gatherer, err = layout.NewGatherer(features)
	default:
		inputs := make(joinedDecoder, len(f.joined))
		decoder.inputs = &inputs
		for i := 0; i < len(f.joined) && err == nil; i++ {
			inputs[i], err = f.joined[i].newDecoder(features[i : i+1])
		}
	}
	return decoder, err
}

// A fileDecoder decodes a file's own columns, and then fills in those of its folders, if it has any.
type fileDecoder struct {
	rowDecoder
	folders *partition.Binding
	holder  batch.Holder
}

func (d *fileDecoder) decode(each Row, into *batch.Builder, row int) (err error) {
	from := each.block.File
	switch {
	case d.own != nil:
		err = d.own.Decode(each.record(), into, row)
	case d.gatherer != nil:
		err = d.gatherer.gatherOne(each.ref(), into, row)
	default:
		err = d.inputs.decode(each, into, row)
	}
	if err != nil {
		return from.withNearestKey(err)
	}
	if d.folders == nil {
		return nil
	}
	err = d.folders.Fill(into, row, d.holder)
	if fault, isFault := errors.AsType[*partition.Error](err); isFault && from.joined != nil {
		return inputErrorAt(each.record(), fault.Feature, err)
	}
	return err
}

// NewDecoder returns a decoder of the config's features into batches of a layout.
func NewDecoder(config Config, layout *batch.Layout) *Decoder {
	return &Decoder{
		config:   config,
		builder:  layout.NewBuilder(),
		byLayout: map[decoderKey]rowDecoder{},
		byFile:   map[*File]fileDecoder{},
	}
}

// Decode writes one finished batch, of which the last filler rows are marked as filler.
func (d *Decoder) Decode(rows []Row, filler int, into batch.Memory) error {
	if failed, err := d.decodeRows(rows, into); failed != nil {
		return d.blame(*failed, err)
	} else if err != nil {
		return err
	}
	err := d.builder.Finish(len(rows), filler)
	if fault, isFault := errors.AsType[*batch.TransformError](err); isFault {
		return rows[fault.Row].errorAt(fault.Cause)
	}
	return err
}

// decodeRows starts a batch and writes its rows. With the fault of a row it returns that row.
func (d *Decoder) decodeRows(rows []Row, into batch.Memory) (failed *Row, _ error) {
	if err := d.builder.Start(into); err != nil {
		return nil, err
	}
	defer func() { d.run = batch.Run{} }() // or it would keep blocks alive
	d.forgetFiles()
	gathered := 0
	for before := -1; before < gathered && gathered < len(rows); {
		before, gathered = gathered, d.gather(rows, gathered)
	}
	for first := gathered; first < len(rows); first += batch.RunRows {
		end := min(first+batch.RunRows, len(rows))
		if end-first == batch.RunRows && d.decodeRun(rows[first:end], first) {
			continue
		}
		d.builder.Rewind(first)
		for index := first; index < end; index++ {
			if index+prefetchedRows < len(rows) {
				d.prefetch(rows[index+prefetchedRows])
			}
			from := rows[index].block.File
			decoder, err := d.decoderOf(from)
			if err != nil {
				return nil, &DataError{from.Path, err}
			}
			if err := decoder.decode(rows[index], d.builder, index); err != nil {
				return &rows[index], err
			}
		}
	}
	return nil, nil
}

// forgetFiles keeps the files' decoders, but not the files, which may hold much memory.
func (d *Decoder) forgetFiles() {
	clear(d.byFile)
	d.lastFile = nil
}

func (d *Decoder) prefetch(coming Row) {
	if d.config.Shuffle && coming.block.data != nil {
		kernel.Prefetch(coming.record()[:min(coming.end-coming.start, prefetchedBytes)])
	}
}

func (d *Decoder) blame(each Row, err error) error {
	if d.config.Inferred && !each.block.File.isRaw() {
		sample := "the first rows"
		if each.block.File.IsTable() {
			sample = "some of the files"
		}
		err = fmt.Errorf("%w (the features were inferred from %s; `treadle schema` prints them for you to edit)",
			err, sample)
	}
	return each.errorAt(err)
}

// decodeRun is the fast path, which decodes batch.RunRows rows at once. If it returns false, decodeRows takes the
// rows one by one, and reports any error.
func (d *Decoder) decodeRun(rows []Row, first int) bool {
	start, _ := d.decoderOf(rows[0].block.File)
	shared, hasFolders := start.own, start.folders != nil
	decoder, takesRuns := shared.(batch.RunDecoder)
	if !takesRuns {
		return false
	}
	for i, each := range rows {
		if !d.isLast(each.block.File) {
			next, _ := d.decoderOf(each.block.File)
			if next.own != shared {
				return false
			}
			hasFolders = hasFolders || next.folders != nil
		}
		if d.config.Shuffle {
			d.prefetch(each)
		}
		d.run.Records[i] = each.record()
	}
	d.run.Text = textOf(rows)
	return decoder.DecodeRun(&d.run, d.builder, first) && (!hasFolders || d.fillRun(rows, first))
}

// textOf returns a [batch.Run]'s Text.
func textOf(rows []Row) []byte {
	first, last := rows[0], rows[len(rows)-1]
	for i, each := range rows[1:] {
		if each.block != first.block || each.start != rows[i].end+1 {
			return nil
		}
	}
	if first.start < kernel.Lead || int(last.end) >= len(first.block.data) {
		return nil
	}
	return first.block.data[first.start-kernel.Lead : last.end+1]
}

// fillRun fills in the partition columns of a run that has been decoded.
func (d *Decoder) fillRun(rows []Row, first int) bool {
	for i, each := range rows {
		folders := each.block.File.binding(d.config.Features)
		if folders != nil && folders.Fill(d.builder, first+i, nil) != nil {
			return false
		}
	}
	return true
}

// decoderOf returns a file's decoder, which is valid until the next call. After an error its fields are nil.
func (d *Decoder) decoderOf(source *File) (_ *fileDecoder, err error) {
	if !d.isLast(source) {
		d.lastFile = source
		d.lastDecoder, err = d.findDecoder(source)
		if err != nil {
			d.lastFile = nil
		}
	}
	return &d.lastDecoder, err
}

// isLast says that a file has the decoder that was used last. Shuffled rows change their file at random, so that is
// asked last.
func (d *Decoder) isLast(source *File) bool {
	last := d.lastFile
	return last != nil &&
		(last.plainLayout != unique.Handle[format.Layout]{} && source.plainLayout == last.plainLayout || source == last)
}

func (d *Decoder) findDecoder(source *File) (decoder fileDecoder, err error) {
	decoder, isKnown := d.byFile[source]
	if isKnown {
		return decoder, nil
	}
	decoder.folders = source.binding(d.config.Features)
	key := decoderKey{layout: source.layoutKey(), binding: decoder.folders.Key()}
	decoder.rowDecoder, isKnown = d.byLayout[key]
	if !isKnown {
		features := d.config.Features
		if decoder.folders != nil {
			features = decoder.folders.Mark(features)
		}
		decoder.rowDecoder, err = source.newDecoder(features)
		if err != nil {
			return fileDecoder{}, err
		}
		if len(d.byLayout) == maxCachedDecoders {
			clear(d.byLayout)
		}
		d.byLayout[key] = decoder.rowDecoder
	}
	if decoder.folders != nil {
		decoder.holder, _ = decoder.own.(batch.Holder)
		if decoder.inputs != nil {
			decoder.holder = decoder.inputs
		}
	}
	d.byFile[source] = decoder
	return decoder, nil
}

// A HeapDecoder decodes batches into memory of its own, for callers that have no ring.
type HeapDecoder struct {
	decoder *Decoder
	memory  batch.Heap
}

// NewHeapDecoder returns a decoder of up to rows rows at a time.
func NewHeapDecoder(config Config, rows int) (*HeapDecoder, error) {
	layout, err := batch.NewLayout(config.Features, rows, false)
	if err != nil {
		return nil, err
	}
	return &HeapDecoder{decoder: NewDecoder(config, layout)}, nil
}

// Decode returns a finished batch, which is valid until the next call.
func (d *HeapDecoder) Decode(rows []Row) ([]byte, error) {
	if err := d.decoder.Decode(rows, 0, &d.memory); err != nil {
		return nil, err
	}
	return d.memory.Reserve(0)
}
