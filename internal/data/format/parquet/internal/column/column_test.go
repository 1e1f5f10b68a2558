package column

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/alp"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type memoryFile []byte

func (f memoryFile) Size(context.Context) (int64, error) { return int64(len(f)), nil }
func (memoryFile) IsRemote() bool                        { return false }

func (f memoryFile) OpenAt(_ context.Context, offset, _ int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(f[offset:])), nil
}

func pageOf(header meta.PageHeader, body []byte) []byte {
	header.StoredBytes = int32(len(body))
	if header.PlainBytes == 0 {
		header.PlainBytes = header.StoredBytes
	}
	return append(must(thrift.Marshal(new(thrift.CompactProtocol), &header)), body...)
}

func dataPage(entries int, values, levels format.Encoding, body []byte) []byte {
	own := meta.PageV1{Entries: int32(entries), Values: values, Definitions: levels, Repetitions: levels}
	return pageOf(meta.PageHeader{Type: format.DataPage, V1: thrift.New(own)}, body)
}

func prefixed(data ...byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func readerOf(pages []byte, of schema.Column, codec format.CompressionCodec, budget Budget) *Reader {
	size := int64(len(pages))
	chunk := Chunk{End: size, Limit: size, Entries: 1 << 40, Codec: codec}
	input := fetch.NewRange(context.Background(), memoryFile(pages), 0, size)
	return NewReader(chunk, input, NewVector(&of, 0), &budget, new(Held))
}

var int32s = schema.Type{Physical: format.Int32, Kind: schema.Signed}

func TestThePagesOfAllColumnsShareALimit(t *testing.T) {
	const size = 1000
	pages := bytes.Repeat(dataPage(size/4, format.ByteStreamSplit, format.RLE, make([]byte, size)), 5)
	for room, want := range map[int64]error{2 * size: nil, size - 1: errHeldTooMuch} {
		reader := readerOf(pages, schema.Column{Type: int32s}, format.Uncompressed, MaxBytes)
		held := &reader.page.share.of.bytes
		held.Store(maxHeldBytes - room) // other columns have the rest
		if _, err := reader.Read(5 * size / 4); !errors.Is(err, want) {
			t.Errorf("with room for %d bytes, the error is %v", room, err)
		}
		reader.Close()
		if kept := held.Load() - (maxHeldBytes - room); kept != 0 {
			t.Errorf("a closed reader still counts for %d bytes", kept)
		}
	}
}

// FuzzPages gives true headers to false pages, so that no mutation is wasted on Thrift.
func FuzzPages(f *testing.F) {
	types := []schema.Type{
		int32s, {Physical: format.Int64}, {Physical: format.Boolean}, {Physical: format.Int96},
		{Physical: format.Float}, {Physical: format.Double}, {Physical: format.ByteArray, Kind: schema.String},
		{Physical: format.FixedLenByteArray, Kind: schema.String, Length: 17},
		{Physical: format.FixedLenByteArray, Kind: schema.Decimal, Length: 3},
	}
	shapes := []schema.Column{{}, {Definition: 1}, {Definition: 3, Lists: []uint8{2}}, {Definition: 4, Lists: []uint8{1, 3}}}
	numbers := must(new(delta.BinaryPackedEncoding).EncodeInt32(nil, []int32{1, 1, 2, 3, 5, 8, 13, 21}))
	for kind := range types {
		for encoding := range format.ALP + 1 {
			for _, values := range [][]byte{
				slices.Concat(numbers, numbers, make([]byte, 60)), {2, 3, 0x1b, 0x1b}, bytes.Repeat(prefixed(1, 2), 12),
				must(new(alp.Encoding).EncodeFloat(nil, []float32{1.5, 2, 3, 4, 5, 6, 7, 8})),
			} {
				f.Add(uint8(kind), uint8(0), uint8(encoding), uint32(8), values, bytes.Repeat(prefixed(9), 20))
			}
			levels := slices.Concat(prefixed(3, 0x66), prefixed(16, 3), numbers)
			f.Add(uint8(kind), uint8(encoding), uint8(encoding), uint32(8), levels, []byte{})
		}
	}
	f.Fuzz(func(t *testing.T, kind, shape, encoding uint8, entries uint32, body, dictionary []byte) {
		of := shapes[int(shape)%len(shapes)]
		of.Type = types[int(kind)%len(types)]
		entries %= 1 << 16
		page := dataPage(int(entries), format.Encoding(encoding%11), format.RLE+format.Encoding(shape>>7), body)
		if shape&64 != 0 {
			own := meta.PageV2{
				Entries: int32(entries), Values: format.Encoding(encoding % 11), RepetitionBytes: int32(encoding >> 6),
				DefinitionBytes: int32(kind >> 4),
			}
			page = pageOf(meta.PageHeader{Type: format.DataPageV2, V2: thrift.New(own)}, body)
		}
		header := meta.PageHeader{
			Type: format.DictionaryPage, Dictionary: thrift.New(meta.Dictionary{Entries: int32(len(dictionary) / 17)}),
		}
		reader := readerOf(slices.Concat(pageOf(header, dictionary), page, page), of, format.Uncompressed, 1<<24)
		defer reader.Close()
		for rows, err := 3, reader.Enter(int64(kind>>6), 99, 99, &Places{}); err == nil && rows < 1<<10; rows *= 3 {
			var got *Vector
			got, err = reader.Read(rows)
			if err != nil {
				return
			}
			if len(of.Lists) == 0 && got.Entries != rows || len(of.Lists) > 0 && len(got.Starts) != rows+1 ||
				got.valuesAmong(0, got.Entries) != got.Count() {
				t.Fatalf("%d rows gave %+v", rows, got)
			}
			for i := range got.Count() {
				got.Value(i)
			}
			err = reader.Skip(int64(rows % 5))
		}
	})
}

func TestRunsAgreeWithTheLibraryWhereverTheyStop(t *testing.T) {
	for width := 1; width < 32; width++ {
		var want []int32
		for len(want) < 3000 {
			want = append(want, slices.Repeat([]int32{int32(rand.Int64N(1 << width))}, 1+rand.IntN(8)/7*50)...)
		}
		encoded := must((&rle.Encoding{BitWidth: width}).EncodeInt32(nil, want))
		padded := pool.Get(len(encoded))[:len(encoded)]
		copy(padded, encoded)
		codes, levels := newRuns(padded, width), newRuns(padded, width)
		for at := 0; at < len(want); {
			got := must(codes.readCodes(make([]int32, 64), min(1+rand.IntN(99), len(want)-at)))
			if !slices.Equal(got, want[at:at+len(got)]) {
				t.Fatalf("codes of %d bits differ from %d on", width, at)
			}
			if narrow := pool.Get(len(got)); width <= 8 && (levels.readBytes(narrow) != nil ||
				!slices.EqualFunc(narrow, got, func(a uint8, b int32) bool { return int32(a) == b })) {
				t.Fatalf("levels of %d bits differ from %d on", width, at)
			}
			at += len(got)
		}
	}
}

func TestEncodingsThatPyarrowDoesNotWrite(t *testing.T) {
	// These are the specification's own example of the oldest encoding of levels: 0 to 7, in three bits each.
	page := dataPage(8, format.Plain, format.BitPacked, []byte{0b00000101, 0b00111001, 0b01110111, 42, 0, 0, 0})
	got := must(readerOf(page, schema.Column{Type: int32s, Definition: 7}, format.Uncompressed, MaxBytes).Read(8))
	if !slices.Equal(got.Definitions, []uint8{0, 1, 2, 3, 4, 5, 6, 7}) || !slices.Equal(got.Values, []byte{42, 0, 0, 0}) {
		t.Errorf("got %+v", got)
	}
	want := []float64{1.25, -7.1, 1e300}
	page = dataPage(3, format.ALP, format.RLE, must(new(alp.Encoding).EncodeDouble(nil, want)))
	doubles := schema.Column{Type: schema.Type{Physical: format.Double}}
	got = must(readerOf(page, doubles, format.Uncompressed, MaxBytes).Read(3))
	if !slices.Equal(pool.As[float64](got.Values), want) {
		t.Errorf("got %+v", got)
	}
}

func TestLimits(t *testing.T) {
	const billion = 1 << 30
	endless := binary.AppendUvarint(nil, 2*billion)
	oneRow := slices.Concat(prefixed(slices.Concat([]byte{2, 0}, endless, []byte{1})...), prefixed(append(endless, 2)...))
	claiming := func(size int32) []byte {
		return pageOf(meta.PageHeader{PlainBytes: size, V1: thrift.New(meta.PageV1{Entries: 1})}, []byte{1, 2, 3, 4})
	}
	for want, page := range map[string][]byte{
		"a row takes more than":       dataPage(billion, format.Plain, format.RLE, oneRow),
		"says that it has more than":  claiming(billion + 1),
		"does not have the size that": claiming(billion),
	} {
		of := schema.Column{Type: int32s, Definition: 3, Lists: []uint8{2}}
		_, err := readerOf(page, of, format.Uncompressed, 1<<20).Read(1)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}
