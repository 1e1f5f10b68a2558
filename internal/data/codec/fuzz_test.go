package codec

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// FuzzRoundTrip reads what the libraries' encoders wrote, whole and cut.
func FuzzRoundTrip(f *testing.F) {
	for i := range encoders {
		f.Add(rows(60), uint8(i), uint16(200), uint16(77))
		f.Add([]byte("\x00"), uint8(i), uint16(0), uint16(5))
	}
	f.Fuzz(func(t *testing.T, plain []byte, which uint8, step, cut uint16) {
		e := encoders[int(which)%len(encoders)]
		file := e.encode(plain, int(step)+1)
		if got := readEveryWay(t, file, "a"+e.suffix); !got.is(plain, len(file) > 0) {
			t.Fatalf("%s: got %v", e.name, got)
		}
		unnamed := read(file, "a")
		if len(plain) > 0 && !unnamed.is(plain, true) && !errors.Is(unnamed.err, CorruptError{errHadoopCodec}) {
			t.Fatalf("%s without a suffix: got %v", e.name, unnamed)
		}
		got := readEveryWay(t, file[:int(cut)%max(len(file), 1)], "a"+e.suffix)
		if !bytes.HasPrefix(plain, got.plain) || !got.compressed && len(got.plain) > 0 ||
			!got.isTruncated() && (e.hasEndMark && got.compressed || got.err != nil) {
			t.Fatalf("%s, cut: got %v", e.name, got)
		}
	})
}

// FuzzAnyBytes checks that whatever is accepted is what the libraries' own readers make of it.
func FuzzAnyBytes(f *testing.F) {
	for _, e := range allEncoders {
		member := e.encode(rows(60), 200)
		f.Add(slices.Concat(member, member), e.suffix)
		f.Add(member[:len(member)/2], "")
	}
	f.Add(slices.Concat(skippable("index"), zstdWith()(rows(3), 200)), "")
	oracles := map[string]func(io.Reader) (io.Reader, error){
		gzipMagic: func(file io.Reader) (io.Reader, error) { return gzip.NewReader(file) },
		zstdMagic: func(file io.Reader) (io.Reader, error) {
			return zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		},
		lz4Magic:         func(file io.Reader) (io.Reader, error) { return lz4.NewReader(file), nil },
		snappyIdentifier: func(file io.Reader) (io.Reader, error) { return snappy.NewReader(file), nil },
	}
	f.Fuzz(func(t *testing.T, file []byte, name string) {
		got := readEveryWay(t, file, name)
		if !got.compressed && !got.is(file, false) || got.err != nil && !got.isDamaged() && !got.isTruncated() {
			t.Fatalf("got %v", got)
		}
		for magic, open := range oracles {
			if !got.compressed || !bytes.HasPrefix(file, []byte(magic)) || len(got.plain) >= maxOutput {
				continue
			}
			var want []byte
			oracle, err := open(bytes.NewReader(file))
			if err == nil {
				want, err = io.ReadAll(io.LimitReader(oracle, maxOutput))
			}
			// Either may stop where the other goes on, such as at padding or at a frame of another kind.
			if !bytes.HasPrefix(got.plain, want) && !bytes.HasPrefix(want, got.plain) ||
				got.err == nil && len(got.plain) < len(want) {
				t.Fatalf("got %v; the library gives %d bytes and %v", got, len(want), err)
			}
		}
	})
}

func FuzzTextStaysPlain(f *testing.F) {
	for _, seed := range []string{"x^2,y\n", "80,1\n", "BZh9,1\n", "HK,1\n", "Xé,1\n", "(S),2\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		hasRealMagic := len(text) >= bzip2StartBytes && matchesBzip2(text) ||
			bytes.HasPrefix(text, []byte("\x78\xda"))
		if !utf8.Valid(text) || slices.ContainsFunc(text, isControl) || hasRealMagic {
			t.Skip()
		}
		if got := read(text, "a.csv"); !got.is(text, false) {
			t.Fatalf("got %v", got)
		}
	})
}
