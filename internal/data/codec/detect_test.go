package codec

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/tfrecord"
)

func TestTextStaysPlainUnderAnyName(t *testing.T) {
	for _, start := range []string{
		"1,2\n", "80,1\n", "BZh,x\n", "BZh91,AY\n", "P*M,1\n", "x^2,y\n1,2\n3,4\n", "x\x01y\x01z\n1\x012\x013\n",
		"\xef\xbb\xbfa,b\n", "caf\xe9,na\xefve\n", "日本語,中文\n", strings.Repeat("\xcf\xe3\xb8\xdb,", 40),
	} {
		for _, text := range []string{start, strings.Repeat(start, 1000)} {
			for _, name := range []string{"a", "a.csv", "a.gz", "a.bz2", "a.zst", "a.snappy", "a.lz4"} {
				if got := readEveryWay(t, []byte(text), name); !got.is([]byte(text), false) {
					t.Errorf("%.20q named %s: got %v", text, name, got)
				}
			}
		}
	}
	for _, text := range []string{"1,2\n", "80,1\n", "\xff\xfea\x00,\x00b\x00\n\x00", "\xfe\xff\x00a\x00\n"} {
		if got := read([]byte(text), "a.deflate"); !got.is([]byte(text), false) {
			t.Errorf("%q named a.deflate: got %v", text, got)
		}
	}
}

func TestTextMayStartWithAnyTwoCharacters(t *testing.T) {
	for first := byte(' '); first < 0x7f; first++ {
		for second := byte('\t'); second < 0x7f; second++ {
			for _, rest := range []string{"", ",1\n", "K,name\n1,2\n", "3,1,1,1,1,1,1,1,1,1,1,1\n"} {
				text := append([]byte{first, second}, rest...)
				if got := readFrom(bytes.NewReader(text), "a", 100); !got.is(text, false) {
					t.Fatalf("%q: got %v", text, got)
				}
			}
		}
	}
}

func TestARecordsLengthIsNoMagicNumber(t *testing.T) {
	for _, length := range []int{0, 0x8b1f, 0x088b1f, 0x0178, 0x9c78, 0x5e78, 0x685a42, 0x06ff, 0x010000} {
		file := tfrecord.Append(nil, make([]byte, length))
		for _, name := range []string{"a", "a.gz", "a.snappy"} {
			if got := read(file, name); !got.is(file, false) {
				t.Errorf("length %#x named %s: got %v", length, name, got)
			}
		}
	}
}

func TestOtherFormatsAreLeftToTheCaller(t *testing.T) {
	for name, file := range map[string]string{
		"a.snappy.parquet": "PAR1\x15\x04\x15\x00\x00",
		"a.parquet.gzip":   "PAR1\x15\x04\x15\x00\x00",
		"a.avro.snappy":    "Obj\x01\x04\x14avro.codec\x00",
		"a.xz":             "\xfd7zXZ\x00\x00\x04",
		"xz.gz":            "\xfd7zXZ\x00\x00\x04",
		"labels-idx1":      "\x00\x00\x08\x01\x00\x00\x00\x04\x07\x02\x01\x00",
		"empty":            "",
	} {
		if got := read([]byte(file), name); !got.is([]byte(file), false) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestACutFileNeedsNoSuffixOnceItsStartShows(t *testing.T) {
	plain := rows(60)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		file := e.encode(plain, 200)
		shows := 12
		if strings.HasPrefix(e.name, "Hadoop") {
			shows = 120 // the first chunk
		}
		for size := shows; size < len(file); size++ {
			if got := read(file[:size], "part-0"); !got.compressed || e.hasEndMark && !got.isTruncated() {
				t.Fatalf("%d of %d bytes: got %v", size, len(file), got)
			}
		}
	})
}

func TestHasSuffix(t *testing.T) {
	for name, want := range map[string]bool{
		"a.csv.gz": true, "A.GZ": true, "hdfs:///part-0.deflate": true, "a.zst": true,
		"a.snappy.parquet": false, "a.gz/part-0": false, "gz": false, "a.xz": false,
	} {
		if HasSuffix(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}

func TestAPlainFileIsCheapToOpen(t *testing.T) {
	const opens = 100
	text := rows(30_000)
	buffer := make([]byte, len(text))
	allocated := allocatedBy(func() {
		for range opens {
			plain, _, err := Decompress(bytes.NewReader(text), "a.csv")
			must(io.ReadFull(must(plain, err), buffer))
		}
	})
	if allocated > opens*512 {
		t.Errorf("each allocated %d bytes", allocated/opens)
	}
}
