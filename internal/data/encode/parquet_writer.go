package encode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

const (
	// A row group is held in memory until it is whole. Its bytes count as they are held, mostly compressed.
	rowGroupBytes, rowGroupRows = 32 << 20, 1 << 20
	// A page's bytes count as if its values were plain. These limits are those of Spark's writer.
	pageBytes, pageRows = 1 << 20, 20_000
	dictionaryBytes     = 1 << 20
	// A wider table has no dictionaries, since each takes far more memory than its row group's bytes show.
	maxDictionaryColumns = 256
	// maxBoundBytes keeps images and long texts out of the footer.
	maxBoundBytes = 4 << 10
	// pendingBytes is how much of the prepared rows is gathered, for each column, before the library gets the values.
	pendingBytes = 4 << 10
)

// pageBuffers grow in small steps, since a table may have thousands of columns.
var pageBuffers = parquet.NewChunkBufferPool(8 << 10)

func parquetCodec(compression string) (compress.Codec, error) {
	switch compression {
	case "", "snappy":
		return &parquet.Snappy, nil
	case "none":
		return &parquet.Uncompressed, nil
	case "gzip":
		return &parquet.Gzip, nil
	case "zstd":
		return &parquet.Zstd, nil
	case "lz4":
		return &parquet.Lz4Raw, nil
	default:
		return nil, fmt.Errorf("a Parquet file's compression is snappy, gzip, zstd, lz4 or none, not %s", compression)
	}
}

// A parquetWriter makes a file of the rows that parquet_rows.go prepares.
type parquetWriter struct {
	// The library writes to output, which is the file until the footer comes.
	file    io.Writer
	output  struct{ io.Writer }
	library *parquet.Writer //nolint:staticcheck // its generic successor adds 2 MB to the program
	columns []columnWriter
	// groups counts the row groups that are written. The next has rows so far, and starts at the offset start.
	groups, rows int
	start        int64
}

type columnWriter struct {
	pages *parquet.ColumnWriter
	index int
	dtype batch.DType
	lists int
	// isDecimal says that the values are byte arrays of one length, and are ordered as signed numbers.
	isDecimal bool
	// pending may refer to the bytes that Write was given.
	pending             []parquet.Value
	pageBytes, pageRows int
	// hasNaN is by row group.
	hasNaN map[int]bool
}

// orderedGroup keeps its fields in order, which a parquet.Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func newParquetWriter(file io.Writer, schema []Column, codec compress.Codec) *parquetWriter {
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range schema {
		leaf := parquet.Encoded(leafOf(column), &parquet.Plain)
		dtype := column.dtype()
		if column.Type != Binary && column.Kind != batch.Decimals && dtype != batch.Bool && !dtype.IsFloat() &&
			len(schema) <= maxDictionaryColumns {
			leaf = parquet.Encoded(leafOf(column), &parquet.RLEDictionary)
		}
		node := parquet.Optional(leaf)
		for range column.Lists {
			node = parquet.Optional(parquet.List(node))
		}
		root.Group[column.Name] = node
		root.fields = append(root.fields, parquet.Group{column.Name: node}.Fields()...)
	}
	w := &parquetWriter{file: file}
	w.output.Writer = file
	// Older readers, such as Hive's and Impala's, know only the first version of pages. The library's own limit
	// on a page is out of the way, since it would count a dictionary's codes and no rows.
	w.library = parquet.NewWriter(&w.output, parquet.NewSchema("schema", root), parquet.Compression(codec),
		parquet.DataPageVersion(1), parquet.DataPageStatistics(false), parquet.PageBufferSize(2*pageBytes),
		parquet.DictionaryMaxBytes(dictionaryBytes), parquet.WriteBufferSize(0), parquet.ColumnPageBuffers(pageBuffers))
	for i, pages := range w.library.ColumnWriters() {
		w.columns = append(w.columns, columnWriter{
			pages: pages, index: i, dtype: schema[i].preparedAs(), lists: schema[i].Lists, hasNaN: map[int]bool{},
			isDecimal: schema[i].Kind == batch.Decimals,
		})
	}
	return w
}

// Write takes whole rows.
func (w *parquetWriter) Write(rows []byte) (int, error) {
	step := min(pendingBytes*len(w.columns), pageBytes)
	for rest := rows; len(rest) > 0; {
		for limit := max(len(rest)-step, 0); len(rest) > limit && w.rows < rowGroupRows; w.rows++ {
			for i := range w.columns {
				column := &w.columns[i]
				rest = column.takeRow(rest, w.groups)
				if column.pageBytes >= pageBytes || column.pageRows == pageRows {
					if err := column.endPage(); err != nil {
						return 0, err
					}
				}
			}
		}
		for i := range w.columns {
			if err := w.columns[i].handOver(); err != nil {
				return 0, err
			}
		}
		if w.rows == rowGroupRows || w.library.Size()-w.start >= rowGroupBytes {
			if err := w.endRowGroup(); err != nil {
				return 0, err
			}
		}
	}
	return len(rows), nil
}

// takeRow takes the column's runs of one row, and returns what follows them.
func (c *columnWriter) takeRow(runs []byte, group int) []byte {
	for isFirst := true; isFirst || len(runs) > 0 && runs[0] > 0; isFirst = false {
		repetition, definition := int(runs[0]), int(runs[1])
		count, size := binary.Uvarint(runs[2:])
		runs = runs[2+size:]
		if count == 0 {
			c.pending = append(c.pending, parquet.NullValue().Level(repetition, definition, c.index))
			c.pageBytes++
		}
		for range count {
			value, size := c.valueAt(runs, group)
			c.pending = append(c.pending, value.Level(repetition, definition, c.index))
			c.pageBytes += max(size, 4) // a uint8 is stored as an int32
			runs, repetition = runs[size:], c.lists
		}
	}
	c.pageRows++
	return runs
}

func (c *columnWriter) valueAt(data []byte, group int) (_ parquet.Value, size int) {
	switch c.dtype {
	case batch.Bool:
		return parquet.BooleanValue(data[0] != 0), 1
	case batch.Uint8:
		return parquet.Int32Value(int32(data[0])), 1
	case batch.Int32:
		return parquet.Int32Value(int32(binary.LittleEndian.Uint32(data))), 4
	case batch.Int64:
		return parquet.Int64Value(int64(binary.LittleEndian.Uint64(data))), 8
	case batch.Float32:
		value := math.Float32frombits(binary.LittleEndian.Uint32(data))
		if math.IsNaN(float64(value)) {
			c.hasNaN[group] = true
		}
		return parquet.FloatValue(value), 4
	case batch.Float64:
		value := math.Float64frombits(binary.LittleEndian.Uint64(data))
		if math.IsNaN(value) {
			c.hasNaN[group] = true
		}
		return parquet.DoubleValue(value), 8
	default:
		length, start := binary.Uvarint(data)
		if c.isDecimal {
			return parquet.FixedLenByteArrayValue(data[start:][:length]), start + int(length)
		}
		return parquet.ByteArrayValue(data[start:][:length]), start + int(length)
	}
}

func (c *columnWriter) handOver() (err error) {
	if len(c.pending) > 0 {
		_, err = c.pages.WriteRowValues(c.pending)
	}
	clear(c.pending)
	c.pending = c.pending[:0]
	return err
}

func (c *columnWriter) endPage() error {
	c.pageBytes, c.pageRows = 0, 0
	if err := c.handOver(); err != nil {
		return err
	}
	return c.pages.Flush()
}

func (w *parquetWriter) endRowGroup() error {
	for i := range w.columns {
		if err := w.columns[i].endPage(); err != nil {
			return err
		}
	}
	err := w.library.Flush()
	w.groups, w.rows, w.start = w.groups+1, 0, w.library.Size()
	return err
}

// Close writes the last row group, the indexes of the pages and the footer.
func (w *parquetWriter) Close() error {
	if err := w.endRowGroup(); err != nil {
		return err
	}
	var tail bytes.Buffer
	w.output.Writer = &tail
	if err := w.library.Close(); err != nil {
		return err
	}
	// The library has no way to leave out one chunk's bounds, so its footer is replaced.
	metadata := w.library.File().Metadata()
	w.dropBounds(metadata)
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), metadata)
	if err != nil {
		return err
	}
	const magic = "PAR1"
	lengthAt := tail.Len() - len(magic) - 4
	indexes := tail.Bytes()[:lengthAt-int(binary.LittleEndian.Uint32(tail.Bytes()[lengthAt:]))]
	ending := binary.LittleEndian.AppendUint32(append(indexes, footer...), uint32(len(footer)))
	_, err = w.file.Write(append(ending, magic...))
	return err
}

// dropBounds removes bounds that are long, or that leave out a NaN. To Spark, NaN is the greatest number, so a filter
// that trusted such bounds would lose rows.
func (w *parquetWriter) dropBounds(metadata *format.FileMetaData) {
	for group := range metadata.RowGroups {
		for i := range w.columns {
			chunk := &metadata.RowGroups[group].Columns[i]
			statistics, hasNaN := &chunk.MetaData.Statistics, w.columns[i].hasNaN[group]
			if hasNaN || len(statistics.MinValue)+len(statistics.MaxValue) > maxBoundBytes {
				*statistics = format.Statistics{NullCount: statistics.NullCount}
			}
			if hasNaN {
				chunk.ColumnIndexOffset, chunk.ColumnIndexLength = 0, 0
			}
		}
	}
}
