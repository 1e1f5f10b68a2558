package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// A file is its magic, the row groups, the footer, the footer's size in four bytes, and its magic again.
const (
	trailerBytes   = 8
	maxFooterBytes = 64 << 20
	maxRows        = 1 << 48
	// miscountedBytes allows for parquet-mr before 1.2.9, which left the dictionary's header out of a chunk's size.
	miscountedBytes = 100
)

var (
	errEncrypted = errors.New("this is an encrypted Parquet file, which Treadle cannot read; " +
		"have Spark write a copy without encryption")
	errNoFooter = errors.New("this Parquet file does not end in a footer, so it is cut short or still being written")
)

// A rowGroup is what is kept of a footer's.
type rowGroup struct {
	// number counts from 0, as other tools do.
	number      int
	first, rows int64
	chunks      []columnChunk
	// isPruned says that the filter keeps none of its rows.
	isPruned bool

	// places is by column. It has only those that have been entered in their middle.
	places *sync.Map
}

type columnChunk struct {
	column.Chunk
	plainBytes int64
	// dataPages is 0 if it is not known.
	dataPages int32
}

func (g *rowGroup) placesOf(of *schema.Column) *column.Places {
	places, _ := g.places.LoadOrStore(of.Index, &column.Places{})
	return places.(*column.Places)
}

func readFooter(ctx context.Context, stored format.Stored) (*table, *meta.Footer, error) {
	size, err := stored.Size(ctx)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := fetchFooter(ctx, stored, size)
	if err != nil {
		return nil, nil, err
	}
	footer, opened := &meta.Footer{}, &table{stored: stored, size: size}
	_, err = meta.Decode(encoded, footer)
	if footer.Encryption.Valid {
		return nil, nil, errEncrypted
	}
	if err == nil {
		opened.columns, err = columnsOf(footer)
	}
	if err == nil {
		err = opened.addGroups(footer, size-trailerBytes-int64(len(encoded)))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("its Parquet footer cannot be read: %w", err)
	}
	opened.calendar, opened.facts = calendarOf(footer), factsOf(opened.Columns, footer)
	opened.vectorSizes = vectorSizesOf(opened.Vectors, footer)
	return opened, footer, nil
}

// fetchFooter mostly takes one request.
func fetchFooter(ctx context.Context, stored format.Stored, size int64) ([]byte, error) {
	if size < int64(len(magic))+trailerBytes {
		return nil, errNoFooter
	}
	start := format.FooterGuess(size).From
	tail, err := fetch.NewRange(ctx, stored, start, size).Peek(int(size - start))
	if err != nil {
		return nil, err
	}
	tail, trailer := tail[:len(tail)-trailerBytes], tail[len(tail)-trailerBytes:]
	length := int64(binary.LittleEndian.Uint32(trailer))
	switch {
	case string(trailer[4:]) == encryptedMagic:
		return nil, errEncrypted
	case string(trailer[4:]) != magic:
		return nil, errNoFooter
	case length > size-trailerBytes-int64(len(magic)):
		return nil, fmt.Errorf("its Parquet footer says that it has %d bytes, which is more than the file has", length)
	case length > maxFooterBytes:
		return nil, fmt.Errorf("its Parquet footer has %d bytes, and the limit is %d MiB", length, maxFooterBytes>>20)
	case length <= int64(len(tail)):
		return tail[len(tail)-int(length):], nil
	}
	missing := length - int64(len(tail))
	rest, err := fetch.NewRange(ctx, stored, start-missing, start).Peek(int(missing))
	return append(rest, tail...), err
}

// addGroups goes by the row groups' own counts, since some writers have left 0 in the file's. A chunk is checked only
// when it is read, so that a column stands in the way only if it is asked for.
func (t *table) addGroups(footer *meta.Footer, dataEnd int64) error {
	for number, described := range footer.RowGroups {
		switch {
		case described.Rows < 0 || described.Rows > maxRows-t.rows:
			return fmt.Errorf("row group %d says that it has %d rows", number, described.Rows)
		case described.Rows == 0:
			continue
		case len(described.Columns) != len(t.Columns):
			return fmt.Errorf("row group %d has %d columns, and the schema %d",
				number, len(described.Columns), len(t.Columns))
		}
		group := rowGroup{
			number: number, first: t.rows, rows: described.Rows, chunks: make([]columnChunk, len(t.Columns)),
			places: new(sync.Map),
		}
		for i := range described.Columns {
			own := &described.Columns[i]
			if own.OtherFile != "" {
				return errors.New("it only describes other files; give those files as the paths")
			}
			if own.Pages.Type == t.Columns[i].Physical {
				group.chunks[i] = chunkOf(own, dataEnd)
			}
		}
		t.groups, t.rows = append(t.groups, group), t.rows+described.Rows
	}
	if footer.Rows != 0 && footer.Rows != t.rows {
		return fmt.Errorf("it says that it has %d rows, but its row groups have %d", footer.Rows, t.rows)
	}
	return nil
}

// chunkOf returns the zero chunk if the description cannot be true.
func chunkOf(described *meta.ColumnChunk, dataEnd int64) (own columnChunk) {
	pages := &described.Pages
	start := pages.DataOffset
	if pages.DictionaryOffset > 0 && pages.DictionaryOffset < start {
		start = pages.DictionaryOffset
	}
	if start < int64(len(magic)) || pages.StoredBytes <= 0 || start > dataEnd || pages.StoredBytes > dataEnd-start {
		return own
	}
	own.Chunk = column.Chunk{
		Start: start, End: start + pages.StoredBytes, Limit: min(start+pages.StoredBytes+miscountedBytes, dataEnd),
		DictionaryBytes: min(pages.DataOffset-start, pages.StoredBytes), Entries: pages.Entries, Codec: pages.Codec,
	}
	if described.IndexOffset > 0 && described.IndexOffset < dataEnd {
		own.IndexOffset, own.IndexBytes = described.IndexOffset, described.IndexBytes
	}
	own.plainBytes = min(max(pages.PlainBytes, 0), math.MaxInt64>>16)
	for _, count := range pages.PageCounts {
		if count.PageType != thrift.DictionaryPage {
			own.dataPages += count.Count
		}
	}
	return own
}

// check refuses a chunk that the footer describes wrongly.
func (c *columnChunk) check(of *schema.Column, rows int64) error {
	switch {
	case c.End == 0:
		return errors.New("the footer gives it another type than the schema does, or a place outside the file")
	case c.Entries < rows || c.Entries > rows && len(of.Lists) == 0:
		return fmt.Errorf("the footer says that it has %d values, in %d rows", c.Entries, rows)
	}
	return nil
}

func property(footer *meta.Footer, key string) (value string, isSet bool) {
	for _, each := range footer.Properties {
		if each.Key == key {
			return each.Value, true
		}
	}
	return "", false
}
