package scan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A joined record has an entry for each input: u32 size, u64 position, and the input's own record. Copying the
// inputs' records together lets stripes, shuffling and the bad-row filter treat the result like any other record.
const inputHeaderSize = 12

// A joinSource pairs the rows of one file from each input.
type joinSource struct {
	file       *File
	blockBytes int
	inputs     []*joinCursor
	rows       int
}

type joinCursor struct {
	blocks BlockSource
	block  *Block
	// spans are the block's records that have not been taken.
	spans []batch.Span
}

func (r *Reader) openJoin(ctx context.Context, from unit.Unit) (BlockSource, error) {
	join := &joinSource{file: &File{Path: from.Path}, blockBytes: r.Config.BlockBytes}
	for i, path := range append([]string{from.Path}, from.Joined...) {
		opened, err := r.Open(ctx, r.Inputs[i], Target{Path: path, Size: from.Size, Pin: from.Pin(path)})
		if err != nil {
			join.Close()
			return nil, err
		}
		// Damage is never skipped here: the rows after it would be paired wrongly.
		join.inputs = append(join.inputs, &joinCursor{blocks: fileSource{r.newScanner(opened), opened}})
		join.file.joined = append(join.file.joined, opened.File)
	}
	for _, input := range slices.Backward(join.file.joined) {
		join.file.format = joinedFormat{input.format, join.file.format}
	}
	return join, nil
}

func (c *joinCursor) hasRow() (_ bool, err error) {
	for len(c.spans) == 0 {
		if c.block != nil {
			c.block.Recycle()
		}
		c.block, err = c.blocks.Next()
		if c.block == nil {
			return false, err
		}
		c.spans = c.block.Spans
	}
	return true, nil
}

func (j *joinSource) Next() (joined *Block, _ error) {
	for at := 0; ; j.rows++ {
		size, err := j.nextSize()
		if joined != nil && (size == 0 || at+size > len(joined.data)) {
			return joined.compacted(), nil // the next call meets any error again
		}
		if size == 0 {
			return nil, err
		}
		if joined == nil {
			joined = newBlock(j.file, max(j.blockBytes, size))
		}
		joined.Spans = append(joined.Spans, batch.Span{Start: uint32(at), End: uint32(at + size)})
		for _, from := range j.inputs {
			span := from.spans[0]
			binary.LittleEndian.PutUint32(joined.data[at:], span.End-span.Start)
			binary.LittleEndian.PutUint64(joined.data[at+4:], uint64(span.Position))
			at += inputHeaderSize + copy(joined.data[at+inputHeaderSize:], from.block.Record(span))
			from.spans = from.spans[1:]
		}
	}
}

// nextSize gives the size of the next joined record, or 0 if there is none.
func (j *joinSource) nextSize() (size int, _ error) {
	ended, going := -1, -1
	for i, from := range j.inputs {
		hasRow, err := from.hasRow()
		switch {
		case err != nil:
			return 0, err
		case hasRow:
			going = i
			size += inputHeaderSize + len(from.block.Record(from.spans[0]))
		default:
			ended = i
		}
	}
	switch {
	case ended >= 0 && going >= 0:
		return 0, j.file.joined[going].ErrorAt(j.inputs[going].spans[0].Position, fmt.Errorf(
			"this row has no partner, since %s ends after %d rows; joined files must have the same number of rows",
			j.file.joined[ended].Path, j.rows))
	case size > maxJoinedBytes:
		return 0, &DataError{j.file.Path, fmt.Errorf("joined row %d has more than %d bytes", j.rows+1, maxJoinedBytes)}
	default:
		return size, nil
	}
}

const maxJoinedBytes = 1 << 31

func (j *joinSource) Close() {
	for _, from := range j.inputs {
		from.blocks.Close()
	}
}

// A joinedFormat is the formats of a join's files, as a linked list so that it is comparable. The last rest is nil.
type joinedFormat struct{ first, rest fileFormat }

func (f joinedFormat) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	var decoders joinedDecoder
	for more := true; more; f, more = f.rest.(joinedFormat) {
		decoder, err := f.first.NewDecoder(features[len(decoders):][:1])
		if err != nil {
			return nil, err
		}
		decoders = append(decoders, decoder)
	}
	return decoders, nil
}

// A joinedDecoder has a decoder for each feature.
type joinedDecoder []batch.Decoder

func (d joinedDecoder) Decode(record []byte, into *batch.Builder, row int) (err error) {
	columns := into.Columns
	for i := 0; i < len(d) && err == nil; i++ {
		end := inputHeaderSize + binary.LittleEndian.Uint32(record)
		into.Columns = columns[i : i+1]
		err = d[i].Decode(record[inputHeaderSize:end], into, row)
		if err != nil {
			err = &inputError{err, i, int64(binary.LittleEndian.Uint64(record[4:]))}
		}
		record = record[end:]
	}
	into.Columns = columns
	return err
}

// Holds implements batch.Holder.
func (d joinedDecoder) Holds(feature int) bool {
	holder, isHolder := d[feature].(batch.Holder)
	return isHolder && holder.Holds(0)
}

func inputErrorAt(record []byte, index int, cause error) error {
	for range index {
		record = record[inputHeaderSize+binary.LittleEndian.Uint32(record):]
	}
	return &inputError{cause, index, int64(binary.LittleEndian.Uint64(record[4:]))}
}

// An inputError is a fault in one input's entry of a joined record.
type inputError struct {
	error
	index    int
	position int64
}

// A wholeRowFormat gives all of a row's cells to the one feature.
type wholeRowFormat struct{ csv.Format }

func (f wholeRowFormat) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	return f.Format.NewDecoder(withEveryColumn(features[0]))
}

func withEveryColumn(feature batch.Feature) []batch.Feature {
	for column := range feature.Width() {
		feature.Columns = append(feature.Columns, batch.Source{Index: column})
	}
	return []batch.Feature{feature}
}

// sniffInput lets a feature without columns stand for the whole row, unless the header has its name.
func sniffInput(head []byte, final bool, options detect.Options, features []batch.Feature) (fileFormat, error) {
	sniff := func(features []batch.Feature) (csv.Format, error) {
		found, err := detect.Sniff(head, final, options, features)
		if options.BlankRows == "" { // skipping one would shift the pairs
			found = found.KeepingEmptyRows()
		}
		return found, err
	}
	byName, err := sniff(features)
	if err == nil || errors.Is(err, detect.ErrShortSample) || len(features) == 0 || len(features[0].Columns) > 0 {
		return byName, err
	}
	feature := features[0]
	whole, err := sniff(withEveryColumn(feature))
	if err == nil && whole.Columns != feature.Width() {
		err = fmt.Errorf("feature %q has shape %v, but the rows have %d cells; give it another shape, or columns=",
			feature.Name, feature.Shape, whole.Columns)
	}
	return wholeRowFormat{whole}, err
}
