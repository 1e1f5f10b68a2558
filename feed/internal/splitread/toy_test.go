package splitread_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
)

// toy is a whole columnar format, which shows that one needs nothing but its own code and its place in the list.
//
//	"TOY1" │ row group │ … │ footer as JSON │ u64 size of the footer
//
// A row group has toyGroupRows rows, unless it is the last, and stores one column of int64 after another.
type toy struct{}

const toyMagic, toyGroupRows, toyChunkRows = "TOY1", 100, 32

func init() { formats.List = append(formats.List, toy{}) }

// toyValuesRead counts the values that have been fetched from storage.
var toyValuesRead atomic.Int64

// A toyTable's exported fields are its footer.
type toyTable struct {
	Columns []string
	Count   int64
	stored  format.Stored
}

func encodeToy(columns []string, rows int, valueAt func(row, column int) int64) []byte {
	file := []byte(toyMagic)
	for first := 0; first < rows; first += toyGroupRows {
		for column := range columns {
			for row := first; row < min(first+toyGroupRows, rows); row++ {
				file = binary.LittleEndian.AppendUint64(file, uint64(valueAt(row, column)))
			}
		}
	}
	footer, _ := json.Marshal(toyTable{Columns: columns, Count: int64(rows)})
	return binary.LittleEndian.AppendUint64(append(file, footer...), uint64(len(footer)))
}

func (toy) Naming() format.Naming {
	return format.Naming{Options: []string{"toy"}, Title: "Toy", Predicate: "is a toy table"}
}

func (toy) Claims(file *format.Source) bool { return bytes.HasPrefix(file.Head, []byte(toyMagic)) }

func (toy) Open(ctx context.Context, file *format.Source) (format.Layout, error) {
	size, err := file.Stored.Size(ctx)
	if err != nil {
		return nil, err
	}
	table, length := &toyTable{stored: file.Stored}, make([]int64, 1)
	if err := table.readAt(ctx, size-8, length); err != nil {
		return nil, err
	}
	if length[0] < 0 || length[0] > size-8 {
		return nil, errors.New("the footer is damaged")
	}
	footer := make([]byte, length[0])
	if err := table.readAt(ctx, size-8-length[0], footer); err != nil {
		return nil, err
	}
	return table, json.Unmarshal(footer, table)
}

func (t *toyTable) readAt(ctx context.Context, offset int64, into any) error {
	stream, err := t.stored.OpenAt(ctx, offset, int64(binary.Size(into)))
	if err != nil {
		return err
	}
	return errors.Join(binary.Read(stream, binary.LittleEndian, into), stream.Close())
}

func (*toyTable) Traits() format.Traits          { return format.Traits{Option: "toy"} }
func (*toyTable) Describe() string               { return "" }
func (*toyTable) NewInference() format.Inference { return &toyInference{} }
func (t *toyTable) Rows() int64                  { return t.Count }
func (t *toyTable) groupBytes() int64            { return int64(8 * toyGroupRows * len(t.Columns)) }

func (t *toyTable) ByName() (features []batch.Feature) {
	for _, name := range t.Columns {
		features = append(features, batch.Feature{Name: name, DType: batch.Int64})
	}
	return features
}

// RowAt keeps row groups whole.
func (t *toyTable) RowAt(offset int64) int64 {
	groups := (max(offset-int64(len(toyMagic)), 0) + t.groupBytes() - 1) / t.groupBytes()
	return min(groups*toyGroupRows, t.Count)
}

func (t *toyTable) Read(ctx context.Context, features []batch.Feature, from, to int64) (format.Chunks, error) {
	chunks := &toyChunks{ctx: ctx, table: t, next: from, end: to}
	for _, feature := range features {
		column := slices.Index(t.Columns, feature.Name)
		if column < 0 && (len(feature.Columns) == 0 || !feature.Columns[0].IsPartition) {
			return nil, fmt.Errorf("there is no column %q", feature.Name)
		}
		chunks.columns = append(chunks.columns, column)
	}
	return chunks, nil
}

type toyChunks struct {
	ctx   context.Context
	table *toyTable
	// columns has the column of each feature, or -1 for a partition.
	columns   []int
	next, end int64
}

func (c *toyChunks) Next() (format.Chunk, error) {
	if c.next == c.end {
		return nil, nil
	}
	group, within := c.next/toyGroupRows, c.next%toyGroupRows
	groupRows := min(toyGroupRows, c.table.Count-group*toyGroupRows)
	chunk := &toyChunk{rows: int(min(toyChunkRows, groupRows-within, c.end-c.next))}
	chunk.columns = make([][]int64, len(c.columns))
	for feature, column := range c.columns {
		if column < 0 {
			continue
		}
		chunk.columns[feature] = make([]int64, chunk.rows)
		offset := int64(len(toyMagic)) + group*c.table.groupBytes() + 8*(int64(column)*groupRows+within)
		if err := c.table.readAt(c.ctx, offset, chunk.columns[feature]); err != nil {
			return nil, err
		}
		toyValuesRead.Add(int64(chunk.rows))
	}
	c.next += int64(chunk.rows)
	return chunk, nil
}

func (*toyChunks) Close() {}

type toyChunk struct {
	rows    int
	columns [][]int64
}

func (c *toyChunk) Rows() int     { return c.rows }
func (c *toyChunk) RowBytes() int { return 8 * len(c.columns) }

type toyGatherer struct{}

func (*toyTable) NewGatherer([]batch.Feature) (format.Gatherer, error) { return toyGatherer{}, nil }

func (toyGatherer) Gather(rows []format.Ref, into *batch.Builder, first int) error {
	for feature := range into.Columns {
		column := &into.Columns[feature]
		least, greatest := column.DType.Range()
		for i, row := range rows {
			values := row.Chunk.(*toyChunk).columns[feature]
			if values == nil {
				break
			}
			if value := values[row.Index]; value < least || value > greatest {
				return fmt.Errorf("%d does not fit feature %q", value, column.Name)
			}
			column.SetInt(first+i, values[row.Index])
		}
	}
	return nil
}

type toyInference struct{ features []batch.Feature }

func (in *toyInference) Start(file format.Layout) error {
	in.features = file.ByName()
	return nil
}

func (*toyInference) Add([]byte) error { return errors.New("a table has no records") }

func (in *toyInference) Features() ([]batch.Feature, []string, error) { return in.features, nil, nil }

func (*toyInference) Whole(name string) (batch.Feature, error) {
	return batch.Feature{}, fmt.Errorf("there is no column %q", name)
}
