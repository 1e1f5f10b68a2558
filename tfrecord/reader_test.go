package tfrecord_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/treadle-ml/treadle/tfrecord"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readAll(reader *tfrecord.Reader) (payloads [][]byte, _ error) {
	for {
		payload, err := reader.Next()
		if err != nil {
			return payloads, err
		}
		payloads = append(payloads, bytes.Clone(payload))
	}
}

func FuzzReaderAndWriter(f *testing.F) {
	several := tfrecord.Append(tfrecord.Append(tfrecord.Append(nil, nil), bytes.Repeat([]byte("long"), 50_000)),
		[]byte("short"))
	for _, seed := range [][]byte{
		nil, several, several[:5], several[:28], several[:len(several)-1],
		append(bytes.Clone(several), make([]byte, 20)...),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		reader := tfrecord.NewReader(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(file))))
		reader.MaxPayload = math.MaxInt
		payloads, err := readAll(reader)
		var written bytes.Buffer
		writer := tfrecord.NewWriter(&written)
		for _, payload := range payloads {
			must(0, writer.WriteRecord(payload))
		}
		must(0, writer.Flush())
		if !bytes.HasPrefix(file, written.Bytes()) {
			t.Fatal("what was read is written differently")
		}
		want := io.EOF
		if rest := file[written.Len():]; len(rest) > 0 {
			_, cause := read(rest)
			want = &tfrecord.RecordError{Record: int64(len(payloads)), Offset: int64(written.Len()), Err: cause}
		}
		if !strings.HasPrefix(err.Error(), want.Error()) {
			t.Errorf("got %v, want %v", err, want)
		}
	})
}

func TestAClaimedSizeTakesNoMemory(t *testing.T) {
	header := binary.LittleEndian.AppendUint64(nil, 1<<30)
	header = binary.LittleEndian.AppendUint32(header,
		bits.RotateLeft32(crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli)), -15)+0xa282ead8)
	if _, err := tfrecord.NewReader(bytes.NewReader(header)).Next(); !errors.Is(err, tfrecord.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	reader := tfrecord.NewReader(bytes.NewReader(header))
	reader.MaxPayload = 1 << 30
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := reader.Next()
	runtime.ReadMemStats(&after)
	if !errors.Is(err, tfrecord.ErrTruncated) || after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("got %v after taking %d bytes", err, after.TotalAlloc-before.TotalAlloc)
	}
	if _, again := reader.Next(); !errors.Is(again, err) {
		t.Errorf("then got %v", again)
	}
}

func TestTheFilesOwnErrorsComeThrough(t *testing.T) {
	file := io.MultiReader(bytes.NewReader(tfrecord.Append(nil, nil)), iotest.ErrReader(io.ErrClosedPipe))
	if payloads, err := readAll(tfrecord.NewReader(file)); len(payloads) != 1 || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %d payloads and %v", len(payloads), err)
	}
	reader, closed := io.Pipe()
	must(0, reader.Close())
	writer := tfrecord.NewWriter(closed)
	first, last := writer.WriteRecord(make([]byte, 1<<20)), writer.Flush()
	if !errors.Is(first, io.ErrClosedPipe) || !errors.Is(last, io.ErrClosedPipe) {
		t.Errorf("got %v and %v", first, last)
	}
}

func TestACompressedFileIsRecognised(t *testing.T) {
	var file bytes.Buffer
	for _, compressor := range []io.WriteCloser{gzip.NewWriter(&file), zlib.NewWriter(&file)} {
		file.Reset()
		must(compressor.Write(tfrecord.Append(nil, []byte("treadle"))))
		must(0, compressor.Close())
		_, err := tfrecord.NewReader(&file).Next()
		if !errors.Is(err, tfrecord.ErrLength) || !strings.Contains(err.Error(), "compressed") {
			t.Errorf("got %v", err)
		}
	}
}
