package parquet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// memoryFile counts what is requested of it.
type memoryFile struct {
	content           []byte
	isRemote          bool
	requests, fetched atomic.Int64
}

func (f *memoryFile) Size(context.Context) (int64, error) { return int64(len(f.content)), nil }
func (f *memoryFile) IsRemote() bool                      { return f.isRemote }

func (f *memoryFile) OpenAt(_ context.Context, offset, expected int64) (io.ReadCloser, error) {
	f.requests.Add(1)
	f.fetched.Add(expected)
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(f.content), offset, expected)), nil
}

func (f *memoryFile) open(features []batch.Feature, wanted filter.Filter) (format.Table, error) {
	source := &format.Source{Head: f.content, Stored: f, Features: features, Filter: wanted}
	layout, err := Format{}.Open(context.Background(), source)
	table, _ := layout.(format.Table)
	return table, err
}

func inferFrom(table format.Table) ([]batch.Feature, error) {
	inference := table.NewInference()
	if err := inference.Start(context.Background(), table); err != nil {
		return nil, err
	}
	features, _, err := inference.Features()
	return features, err
}

// eachChunk visits the chunks of some rows.
func eachChunk(
	table format.Table, features []batch.Feature, rows format.Selection, visit func(format.Chunk, []batch.Span) error,
) error {
	chunks, err := table.Read(context.Background(), features, rows)
	if err != nil {
		return err
	}
	defer chunks.Close()
	for spans := []batch.Span(nil); err == nil; {
		var next format.Chunk
		next, spans, err = chunks.Next(spans[:0])
		if next == nil {
			break
		}
		err = visit(next, spans)
		next.Release()
	}
	return err
}

// readRows gives each row as JSON, or else its fault.
func readRows(table format.Table, features []batch.Feature, from, to int64) (rows []string, _ error) {
	layout, err := batch.NewLayout(features, 1, false)
	if err != nil {
		return nil, err
	}
	builder, gatherer, memory := layout.NewBuilder(), must(table.NewGatherer(features)), &batch.Heap{}
	err = eachChunk(table, features, format.Selection{From: from, To: to}, func(c format.Chunk, spans []batch.Span) error {
		for _, span := range spans {
			must(0, builder.Start(memory))
			if err := gatherer.Gather([]format.Ref{{Chunk: c, Index: int(span.Start)}}, builder, 0); err != nil {
				rows = append(rows, err.Error())
				continue
			}
			must(0, builder.Finish(1, 0))
			rows = append(rows, string(batch.AppendJSON(nil, features, must(memory.Reserve(0)))))
		}
		return nil
	})
	return rows, err
}

func keptFiles() (files [][]byte) {
	for _, name := range []string{"dictionary", "delta"} {
		files = append(files, must(os.ReadFile("testdata/"+name+".parquet")))
	}
	return files
}

// readAnyhow reads a file in every way that a feed may.
func readAnyhow(content []byte) error {
	const mostRows = 100
	file := &memoryFile{content: content}
	table, err := file.open(nil, nil)
	if err != nil {
		return err
	}
	features, err := inferFrom(table)
	if err != nil {
		return err
	}
	table.Cost(features)
	rows := min(table.Rows(), mostRows)
	_, whole := readRows(table, features, 0, rows)
	_, part := readRows(table, features, rows*2/3, rows)
	odd := []filter.Value{{Kind: filter.Number, Text: "1"}, {Kind: filter.Number, Text: "9"}}
	table, err = file.open(features, filter.Filter{{{Column: "id", Operator: filter.In, Values: odd}}})
	if err == nil {
		_, err = readRows(table, features, 0, rows)
	}
	return cmp.Or(whole, part, err)
}

func FuzzFile(f *testing.F) {
	for _, content := range keptFiles() {
		f.Add(content)
	}
	f.Fuzz(func(_ *testing.T, content []byte) { _ = readAnyhow(content) }) // it may fail, but not panic or hang
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestNoSizeInAFileTakesMuchMemory(t *testing.T) {
	const huge = "\xfe\xff\xff\xff\x03" // a varint of about 2³⁰, or 2²⁹ with a sign
	for _, content := range keptFiles() {
		must(0, readAnyhow(content))
		for at := rand.IntN(7); at < len(content)-len(huge); at += 7 {
			damaged := slices.Concat(content[:at], []byte(huge), content[at+1:])
			if footer := len(content) - 8 - int(binary.LittleEndian.Uint32(content[len(content)-8:])); at >= footer {
				binary.LittleEndian.PutUint32(damaged[len(damaged)-8:], uint32(len(damaged)-8-footer))
			} else {
				damaged = slices.Delete(damaged, footer, footer+len(huge)-1)
			}
			if size := allocatedBy(func() { _ = readAnyhow(damaged) }); size > 16<<20 {
				t.Errorf("a large number at byte %d took %d bytes", at, size)
			}
		}
	}
}

func TestChunksStaySmallWhenRowsSuddenlyGrow(t *testing.T) {
	type row struct {
		Image []byte `parquet:"image,optional,zstd"`
	}
	const nulls, images, size = 9000, 1200, 40_000
	var file bytes.Buffer
	rows := append(make([]row, nulls), slices.Repeat([]row{{make([]byte, size)}}, images)...)
	must(0, library.Write(&file, rows))
	features := []batch.Feature{{Name: "image", DType: batch.String, Default: [][]byte{{}}}}
	table := must((&memoryFile{content: file.Bytes()}).open(features, nil))

	asked, next := 0, int64(1)
	everyOther := format.Selection{To: table.Rows(), Keeps: func() bool { asked++; return asked%2 == 1 }}
	must(0, eachChunk(table, features, everyOther, func(_ format.Chunk, spans []batch.Span) error {
		held := 0
		for _, span := range spans {
			if span.Position != next {
				t.Fatalf("row %d came in place of row %d", span.Position, next)
			}
			held, next = held+int(span.End-span.Start), next+2
		}
		if held > overrun*usualChunkBytes {
			t.Errorf("a chunk has %d bytes", held)
		}
		return nil
	}))
	if asked != len(rows) || next != int64(len(rows))+1 {
		t.Errorf("of %d rows, %d were asked about, and the last to come was %d", len(rows), asked, next-2)
	}
}

func TestAListOfMisfitsMakesOneError(t *testing.T) {
	type row struct {
		X []int32 `parquet:"x,list"`
	}
	var file bytes.Buffer
	must(0, library.Write(&file, []row{{}, {[]int32{1}}, {slices.Repeat([]int32{300}, 500_000)}, {[]int32{2, -1}}}))
	features := []batch.Feature{{Name: "x", DType: batch.Uint8, Ragged: true}}
	table := must((&memoryFile{content: file.Bytes()}).open(features, nil))
	var rows []string
	if size := allocatedBy(func() { rows = must(readRows(table, features, 0, 4)) }); size > 32<<20 {
		t.Errorf("reading took %d bytes", size)
	}
	if !strings.Contains(rows[1], "[1]") || !strings.Contains(rows[2], "300 does not fit") ||
		!strings.Contains(rows[3], "-1 does not fit") {
		t.Errorf("the rows are %q", rows)
	}
}

func TestAnyArrowSchemaIsSurvived(t *testing.T) {
	// pyarrow wrote this for a list of durations in nanoseconds, and a string.
	message := must(base64.StdEncoding.DecodeString(
		"/////8gAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAIAAAAsAAAABAAAALD///8AAAEFEAAA" +
			"ABQAAAAEAAAAAAAAAAEAAABiAAAA2P///9T///8AAAEMFAAAABwAAAAEAAAAAQAAACQAAAABAAAAYQAAAAQABAAEAAAAEAAUAAgA" +
			"BgAHAAwAAAAQABAAAAAAAAESEAAAABwAAAAEAAAAAAAAAAQAAABpdGVtAAAGAAgABgAGAAAAAAADAA=="))
	if units := leafUnits(base64.StdEncoding.EncodeToString(message), 9); !slices.Equal(units, []time.Duration{1, 0}) {
		t.Errorf("the units are %v", units)
	}
	for at := range message {
		for _, value := range []byte{0, 4, 0x7f, 0xff} {
			damaged := slices.Concat(message[:at], []byte{value}, message[at+1:])
			if units := leafUnits(base64.StdEncoding.EncodeToString(damaged), 9); len(units) > 9 {
				t.Errorf("with %d at byte %d there are %d columns", value, at, len(units))
			}
		}
	}
}

func withFooter(content, footer []byte) []byte {
	data := content[:len(content)-8-int(binary.LittleEndian.Uint32(content[len(content)-8:]))]
	return slices.Concat(data, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}

func changeFooter(content []byte, change func(*meta.Footer)) []byte {
	_, footer, err := readFooter(context.Background(), &memoryFile{content: content})
	must(0, err)
	change(footer)
	return withFooter(content, must(thrift.Marshal(new(thrift.CompactProtocol), footer)))
}

func TestDamageIsNamed(t *testing.T) {
	content := keptFiles()[0]
	withRows := func(rows int64) []byte {
		return changeFooter(content, func(f *meta.Footer) {
			f.Rows, f.RowGroups[0].Rows, f.Schema[0].NumChildren.V, f.Schema = rows, rows, 1, f.Schema[:2]
			f.RowGroups[0].Columns = f.RowGroups[0].Columns[:1]
			f.RowGroups[0].Columns[0].Pages.Entries = rows
		})
	}
	withFirst := func(change func(*meta.ColumnChunk)) []byte {
		return changeFooter(content, func(f *meta.Footer) { change(&f.RowGroups[0].Columns[0]) })
	}
	for want, damaged := range map[string][]byte{
		"does not end in a footer":  content[:len(content)-1],
		"more than the file has":    slices.Concat(content[:len(content)-5], []byte("\x7fPAR1")),
		"not valid Thrift":          withFooter(content, bytes.Repeat([]byte{0x1c}, 1<<20)),
		"more than 1,048,576":       withFooter(content, []byte("\x29\xfc\xff\xff\xff\x7f")),
		"its row groups have 12":    changeFooter(content, func(f *meta.Footer) { f.Rows++ }),
		"its schema is not a tree":  changeFooter(content, func(f *meta.Footer) { f.Schema[0].NumChildren.V = 1 << 30 }),
		"an encrypted Parquet file": changeFooter(content, func(f *meta.Footer) { f.Encryption.Valid = true }),

		`row group 0, column "id": it has fewer rows`:                withRows(13),
		`row group 0, column "id": its pages have other numbers`:     withRows(11),
		`row group 0, column "id": it is compressed with LZO`:        withFirst(func(c *meta.ColumnChunk) { c.Pages.Codec = 3 }),
		`row group 0, column "id": a page cannot be decompressed`:    withFirst(func(c *meta.ColumnChunk) { c.Pages.Codec = 6 }),
		`row group 0, column "id": the footer gives it another type`: withFirst(func(c *meta.ColumnChunk) { c.Pages.StoredBytes = 1 << 62 }),
		`row group 0, column "id": its offset index is damaged`:      withFirst(func(c *meta.ColumnChunk) { c.IndexBytes = 3 }),
	} {
		if err := readAnyhow(damaged); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

// Stored positions depend on these sizes, since they decide which rows share a shuffle window.
func TestTheSizesOfRowsNeverChange(t *testing.T) {
	want := []uint32{92, 120, 132, 182, 92, 136, 116, 198, 92, 104, 132, 214}
	for _, content := range keptFiles() {
		table, sizes := must((&memoryFile{content: content}).open(nil, nil)), []uint32{}
		features := must(inferFrom(table))
		for _, rows := range []format.Selection{{To: 5}, {From: 5, To: 12}} {
			must(0, eachChunk(table, features, rows, func(_ format.Chunk, spans []batch.Span) error {
				for _, span := range spans {
					sizes = append(sizes, span.End-span.Start)
				}
				return nil
			}))
		}
		if !slices.Equal(sizes, want) {
			t.Errorf("got %#v", sizes)
		}
	}
}

type wideRow struct {
	ID    int64     `parquet:"id"`
	Words []string  `parquet:"words,list"`
	Code  *string   `parquet:"code,dict"`
	Price int64     `parquet:"price,decimal(2:18)"`
	Noise []float64 `parquet:"noise,list"`
}

var wideFeatures = []batch.Feature{
	{Name: "id", DType: batch.Float32}, {Name: "words", DType: batch.String, Ragged: true},
	{Name: "code", DType: batch.String, Default: [][]byte{{}}}, {Name: "price", DType: batch.Float64},
}

func wideFile(rows int, hasIndex bool, options ...library.WriterOption) []byte {
	var file bytes.Buffer
	writer := library.NewGenericWriter[wideRow](&file, options...)
	for id := range rows {
		row := wideRow{ID: int64(id), Price: int64(id) << 40, Noise: make([]float64, 40)}
		for i := range id % 4 {
			row.Words = append(row.Words, strconv.Itoa(id)+strings.Repeat("-", 9*i))
		}
		for i := range row.Noise {
			row.Noise[i] = rand.Float64()
		}
		if id%5 > 0 {
			row.Code = new(fmt.Sprintf("%020d", id%50))
		}
		must(writer.Write([]wideRow{row}))
	}
	must(0, writer.Close())
	return changeFooter(file.Bytes(), func(footer *meta.Footer) {
		for _, group := range footer.RowGroups {
			for i := 0; i < len(group.Columns) && !hasIndex; i++ {
				group.Columns[i].IndexBytes = 0
			}
		}
	})
}

func TestAnyRangeHasTheRowsOfTheWholeFile(t *testing.T) {
	const rows = 1500
	for kind := range 16 {
		codecs := []library.WriterOption{library.Compression(&library.Snappy), library.Compression(&library.Zstd)}
		file := &memoryFile{isRemote: kind&1 > 0, content: wideFile(rows, kind&2 > 0, codecs[kind>>2&1],
			library.DataPageVersion(1+kind>>3), library.PageBufferSize(500), library.MaxRowsPerRowGroup(1000))}
		table := must(file.open(wideFeatures, nil))
		whole := must(readRows(table, wideFeatures, 0, rows))
		want := `{"id": 7.0, "words": ["7", "7---------", "7------------------"], "code": "00000000000000000007", ` +
			`"price": 76965813944.32}` + "\n"
		if len(whole) != rows || whole[7] != want {
			t.Fatalf("kind %d: got %d rows, such as %s", kind, len(whole), whole[7])
		}
		for range 20 {
			from := rand.Int64N(rows)
			to := min(from+rand.Int64N(300), rows)
			if got, err := readRows(table, wideFeatures, from, to); err != nil || !slices.Equal(got, whole[from:to]) {
				t.Fatalf("kind %d: rows %d to %d differ: %v", kind, from, to, err)
			}
		}
	}
}

func TestOnlyWantedBytesAreFetched(t *testing.T) {
	const rows = 20_000
	content := wideFile(rows, true, library.PageBufferSize(8<<10), library.MaxRowsPerRowGroup(rows/4))
	late := filter.Filter{{{Column: "id", Operator: filter.Greater, Values: []filter.Value{{Kind: "number", Text: "15e3"}}}}}
	noise := []batch.Feature{{Name: "noise", DType: batch.Float64, Ragged: true}}
	for name, test := range map[string]struct {
		features []batch.Feature
		wanted   filter.Filter
		from, to int64
		share    float64
		requests int64
	}{
		"no column":                    {nil, nil, 0, rows, 0.001, 1},
		"four neighbouring columns":    {wideFeatures, nil, 0, rows, 0.12, 5},
		"the middle of a row group":    {noise, nil, 7000, 8000, 0.06, 8},
		"one row group that is wanted": {noise, late, 0, rows, 0.25, 3},
	} {
		file := &memoryFile{content: content, isRemote: true}
		must(0, eachChunk(must(file.open(test.features, test.wanted)), test.features,
			format.Selection{From: test.from, To: test.to}, func(format.Chunk, []batch.Span) error { return nil }))
		share := float64(file.fetched.Load()-int64(len(content))/256) / float64(len(content))
		if share > test.share || file.requests.Load() > test.requests {
			t.Errorf("%s took %.3f of the file, in %d requests", name, share, file.requests.Load())
		}
	}
}

func TestRowsAllocateNothing(t *testing.T) {
	const rows = 20_000
	table := must((&memoryFile{content: wideFile(rows, true)}).open(wideFeatures, nil))
	allocations := testing.AllocsPerRun(2, func() {
		must(0, eachChunk(table, wideFeatures, format.Selection{To: rows},
			func(format.Chunk, []batch.Span) error { return nil }))
	})
	if allocations > rows/20 {
		t.Errorf("%d rows took %v allocations", rows, allocations)
	}
}

func TestDecimalsAgreeWithPackageBig(t *testing.T) {
	for range 5000 {
		stored, scale := make([]byte, 1+rand.IntN(32)), rand.IntN(77)
		for i := range stored {
			stored[i] = byte(rand.IntN(256))
		}
		whole := new(big.Int).SetBytes(stored)
		whole.Sub(whole, new(big.Int).Lsh(big.NewInt(int64(stored[0]>>7)), uint(8*len(stored))))
		want := new(big.Rat).SetFrac(whole, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil))
		wantFloat, _ := want.Float64()
		got, _ := readDecimal(stored, *library.ByteArrayType.PhysicalType())
		if text := got.appendText(nil, scale); string(text) != want.FloatString(scale) ||
			got.asFloat(scale, nil) != wantFloat {
			t.Fatalf("%x with scale %d gave %s and %v", stored, scale, text, got.asFloat(scale, nil))
		}
	}
}

func TestOldDaysKeepTheirDates(t *testing.T) {
	for day, want := range map[int64]string{
		-719164: "0001-01-01", -354280: "1000-01-01", -354221: "1000-03-01", -354220: "1000-03-01",
		-141428: "1582-10-04", -141427: "1582-10-15", 0: "1970-01-01",
	} {
		if got := time.Unix(rebaseDay(day)*secondsPerDay, 0).UTC().Format(time.DateOnly); got != want {
			t.Errorf("day %d is %s; want %s", day, got, want)
		}
	}
}
