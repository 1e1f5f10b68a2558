package inflate

import (
	"bufio"
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/iotest"
)

// bulkLoops has the fastest twice where that is the portable one.
var bulkLoops = map[string]bulkLoop{
	"careful only": noBulkLoop, "portable": portableBulkLoop, "fastest": fastestBulkLoop,
}

func noBulkLoop(_ *codes, _ *history, _ []byte, position int, _ []byte, n int) (int, int) {
	return position, n
}

type outcome struct {
	plain []byte
	err   error
	// left counts the bytes after a whole stream.
	left int
}

func (o outcome) String() string {
	return fmt.Sprintf("%d bytes and %v, leaving %d", len(o.plain), o.err, o.left)
}

func (o outcome) isWhole() bool     { return errors.Is(o.err, io.EOF) }
func (o outcome) isTruncated() bool { return errors.Is(o.err, io.ErrUnexpectedEOF) }
func (o outcome) isDamaged() bool   { return !o.isWhole() && !o.isTruncated() }

func (o outcome) equals(other outcome) bool {
	return bytes.Equal(o.plain, other.plain) && errors.Is(o.err, other.err) && o.left == other.left
}

func drain(decoder, source io.Reader, buffer []byte) (got outcome) {
	for got.err == nil {
		var n int
		n, got.err = decoder.Read(buffer)
		got.plain = append(got.plain, buffer[:n]...)
	}
	if got.isWhole() {
		got.left = int(must(io.Copy(io.Discard, source)))
	}
	return got
}

// The tests share these, so that Reset is tried after every kind of stream.
var (
	sharedReader Reader
	sharedSource = bufio.NewReaderSize(nil, 4096)
	sharedBuffer = make([]byte, 100_000)
)

func inflated(file io.Reader, loop bulkLoop, buffer []byte) outcome {
	sharedSource.Reset(file)
	sharedReader.Reset(sharedSource)
	sharedReader.bulk = loop
	return drain(&sharedReader, sharedSource, buffer)
}

// inflatedEveryWay fails the test if the loop or the sizes of reads change the outcome.
func inflatedEveryWay(t *testing.T, stream []byte) outcome {
	t.Helper()
	want := inflated(iotest.OneByteReader(bytes.NewReader(stream)), fastestBulkLoop, sharedBuffer[:61])
	for name, loop := range bulkLoops {
		for _, size := range []int{1000, len(sharedBuffer)} {
			if got := inflated(bytes.NewReader(stream), loop, sharedBuffer[:size]); !got.equals(want) {
				t.Fatalf("%s, reading %d at a time: got %v; small reads give %v", name, size, got, want)
			}
		}
	}
	return want
}

// checked returns what every variant makes of a stream, if compress/flate agrees.
func checked(t *testing.T, stream []byte) outcome {
	t.Helper()
	got, source := inflatedEveryWay(t, stream), bytes.NewReader(stream)
	want := drain(flate.NewReader(source), source, sharedBuffer)
	agrees := bytes.Equal(got.plain, want.plain)
	switch {
	case want.isWhole():
		agrees = got.equals(want)
	case want.isTruncated():
		// The library decodes no symbol unless there are also bits enough to end the block.
		agrees = !got.isWhole() && bytes.HasPrefix(got.plain, want.plain)
	case got.isTruncated():
		// It refuses a repeat of no size without waiting for the count.
		longer := io.MultiReader(bytes.NewReader(stream), bytes.NewReader([]byte{0}))
		agrees = agrees && errors.Is(inflated(longer, noBulkLoop, sharedBuffer).err, errRepeat)
	default:
		agrees = agrees && got.isDamaged()
	}
	if !agrees {
		t.Fatalf("got %v; the library gives %v", got, want)
	}
	return got
}
