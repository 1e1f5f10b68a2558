// Package meta decodes the Thrift structures of a Parquet file: its footer, its page headers and its offset indexes.
//
// The structs here have only the fields that Treadle uses. Unlike the library's own, they tell a count or a checksum of
// 0 from one that is absent. The numbers in their tags are wire format, from Apache Parquet's parquet.thrift.
package meta

import (
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A Footer describes a file.
type Footer struct {
	Schema       []format.SchemaElement `thrift:"2,required"`
	Rows         int64                  `thrift:"3,required"`
	RowGroups    []RowGroup             `thrift:"4,required"`
	Properties   []format.KeyValue      `thrift:"5,optional"`
	ColumnOrders []ColumnOrder          `thrift:"7,optional"`
	Encryption   thrift.Null[struct{}]  `thrift:"8,optional"`
}

// A ColumnOrder says by which order a column's statistics were taken.
type ColumnOrder struct {
	OfType thrift.Null[struct{}] `thrift:"1,optional"`
}

// A RowGroup has a chunk of each column.
type RowGroup struct {
	Columns []ColumnChunk `thrift:"1,required"`
	Rows    int64         `thrift:"3,required"`
}

// A ColumnChunk is one column's pages in a row group.
type ColumnChunk struct {
	// OtherFile is set in a summary of other files, such as _metadata.
	OtherFile   string     `thrift:"1,optional"`
	Pages       ColumnMeta `thrift:"3,required"`
	IndexOffset int64      `thrift:"4,optional"`
	IndexBytes  int32      `thrift:"5,optional"`
}

// A ColumnMeta describes the pages of a column chunk.
type ColumnMeta struct {
	Type             format.Type                `thrift:"1,required"`
	Codec            format.CompressionCodec    `thrift:"4,required"`
	Entries          int64                      `thrift:"5,required"`
	PlainBytes       int64                      `thrift:"6,required"`
	StoredBytes      int64                      `thrift:"7,required"`
	DataOffset       int64                      `thrift:"9,required"`
	DictionaryOffset int64                      `thrift:"11,optional"`
	Statistics       Statistics                 `thrift:"12,optional"`
	PageCounts       []format.PageEncodingStats `thrift:"13,optional"`
}

// Statistics bound the values of a column chunk. The old bounds were taken as if every type were signed.
type Statistics struct {
	OldMax thrift.Null[string] `thrift:"1,optional"`
	OldMin thrift.Null[string] `thrift:"2,optional"`
	Nulls  thrift.Null[int64]  `thrift:"3,optional"`
	Max    thrift.Null[string] `thrift:"5,optional"`
	Min    thrift.Null[string] `thrift:"6,optional"`
}

// A PageHeader comes before each page.
type PageHeader struct {
	Type        format.PageType         `thrift:"1,required"`
	PlainBytes  int32                   `thrift:"2,required"`
	StoredBytes int32                   `thrift:"3,required"`
	Checksum    thrift.Null[int32]      `thrift:"4,optional"`
	V1          thrift.Null[PageV1]     `thrift:"5,optional"`
	Dictionary  thrift.Null[Dictionary] `thrift:"7,optional"`
	V2          thrift.Null[PageV2]     `thrift:"8,optional"`
}

// A PageV1 is compressed as a whole. An entry is a value, a null or an empty list.
type PageV1 struct {
	Entries     int32           `thrift:"1,required"`
	Values      format.Encoding `thrift:"2,required"`
	Definitions format.Encoding `thrift:"3,required"`
	Repetitions format.Encoding `thrift:"4,required"`
}

// A PageV2 starts with its levels, which are not compressed.
type PageV2 struct {
	Entries         int32             `thrift:"1,required"`
	Values          format.Encoding   `thrift:"4,required"`
	DefinitionBytes int32             `thrift:"5,required"`
	RepetitionBytes int32             `thrift:"6,required"`
	IsCompressed    thrift.Null[bool] `thrift:"7,optional"`
}

// A Dictionary is the page of values that a chunk's other pages have codes for.
type Dictionary struct {
	Entries int32           `thrift:"1,required"`
	Values  format.Encoding `thrift:"2,required"`
}

// An OffsetIndex says where a chunk's data pages are.
type OffsetIndex struct {
	Pages []format.PageLocation `thrift:"1,required"`
}
