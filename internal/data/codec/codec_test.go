package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// These tests open tens of thousands of small files, each of which leaves a decoder's buffers as garbage. With so
	// small a live heap, the collector would otherwise run after every few files.
	debug.SetGCPercent(800)
	goleak.VerifyTestMain(m)
}

type outcome struct {
	plain      []byte
	compressed bool
	err        error
}

func (o outcome) String() string {
	return fmt.Sprintf("%d bytes (%.20q), compressed: %t, error: %v", len(o.plain), o.plain, o.compressed, o.err)
}

func (o outcome) is(plain []byte, compressed bool) bool {
	return o.err == nil && o.compressed == compressed && bytes.Equal(o.plain, plain)
}

func (o outcome) isTruncated() bool {
	corrupt, found := errors.AsType[CorruptError](o.err)
	return found && corrupt.Truncated()
}

func (o outcome) isDamaged() bool {
	corrupt, found := errors.AsType[CorruptError](o.err)
	return found && !corrupt.Truncated()
}

// maxOutput keeps a fuzzer's bombs from filling the memory.
const maxOutput = 32 << 20

// readBuffer is shared, since allocating it for each of many small files is slow under -race.
var readBuffer = make([]byte, 70_000)

func readFrom(file io.Reader, name string, readSize int) (got outcome) {
	var plain io.ReadCloser
	plain, got.compressed, got.err = Decompress(file, name)
	if got.err != nil {
		return got
	}
	defer plain.Close() //nolint:errcheck // it cannot fail
	for buffer := readBuffer[:readSize]; got.err == nil && len(got.plain) < maxOutput; {
		var n int
		n, got.err = plain.Read(buffer)
		got.plain = append(got.plain, buffer[:n]...)
	}
	if got.err == io.EOF { //nolint:errorlint // only that very value is a clean end
		got.err = nil
	}
	return got
}

func read(file []byte, name string) outcome {
	return readFrom(bytes.NewReader(file), name, len(readBuffer))
}

// readEveryWay fails the test if the sizes of reads, on either side, change the outcome.
func readEveryWay(t *testing.T, file []byte, name string) outcome {
	t.Helper()
	want := read(file, name)
	for _, got := range []outcome{
		readFrom(iotest.OneByteReader(bytes.NewReader(file)), name, 7),
		readFrom(iotest.DataErrReader(bytes.NewReader(file)), name, 1000),
	} {
		if len(want.plain) < maxOutput &&
			(!bytes.Equal(got.plain, want.plain) || fmt.Sprint(got.err) != fmt.Sprint(want.err)) {
			t.Errorf("%d bytes named %q: small reads give %v; large ones give %v", len(file), name, got, want)
		}
	}
	return want
}

func forEachEncoder(t *testing.T, test func(*testing.T, encoder)) {
	for _, each := range allEncoders {
		t.Run(each.name, func(t *testing.T) { test(t, each) })
	}
}

func TestJoinedMembersAreReadUnderAnyName(t *testing.T) {
	small, large := rows(60), rows(30_000)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		empty := e.encode(nil, 1)
		if got := read(empty, "a"+e.suffix); !got.is(nil, len(empty) > 0) {
			t.Errorf("with no rows: got %v", got)
		}
		file := slices.Concat(empty, e.encode(small, 200), empty, e.encode(large, 300_000), empty)
		for _, name := range []string{"a" + e.suffix, "part-0", "a.csv", "a.gz", "a.snappy", "a.lz4"} {
			if got := readEveryWay(t, file, name); !got.is(slices.Concat(small, large), true) {
				t.Errorf("named %s: got %v", name, got)
			}
		}
	})
}

func TestLargeChunksAndIncompressibleData(t *testing.T) {
	plain := make([]byte, 1500_000)
	must(rand.NewChaCha8([32]byte{}).Read(plain[:700_000]))
	for _, e := range encoders {
		if got := read(e.encode(plain, len(plain)), "part-0"); !got.is(plain, true) {
			t.Errorf("%s: got %v", e.name, got)
		}
	}
}

func TestOptionalPartsOfFrames(t *testing.T) {
	plain := rows(60)
	zstdFrame, lz4Frame := zstdWith()(plain, 200), lz4With(lz4.SizeOption(uint64(len(plain))))(plain, 200)
	singleSegment := must(zstd.NewWriter(nil, zstd.WithSingleSegment(true))).EncodeAll(plain, nil)
	for name, file := range map[string][]byte{
		"zstd": slices.Concat(skippable("index"), zstdFrame, skippable(""), singleSegment, skippable("table")),
		"LZ4":  slices.Concat(skippable("index"), lz4Frame, skippable(""), lz4Frame, skippable("table")),
		"snappy": slices.Concat(snappyStream(plain, 200), []byte("\xfe\x03\x00\x00pad\x80\x00\x00\x00"),
			snappyStream(plain, 200), []byte("\xfe\x01\x00\x00\x00")),
	} {
		if got := readEveryWay(t, file, "part-0"); !got.is(slices.Concat(plain, plain), true) {
			t.Errorf("%s: got %v", name, got)
		}
		if got := read(file[:len(file)-1], "part-0"); !got.isTruncated() {
			t.Errorf("%s, cut in what is skipped: got %v", name, got)
		}
	}
}

func TestEveryTruncationShowsAfterTheBytesBeforeIt(t *testing.T) {
	const step = 200
	plain := rows(60)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		member := e.encode(plain, step)
		file, whole := slices.Concat(member, member), slices.Concat(plain, plain)
		// An empty .lz4 file may be Hadoop's.
		unnoticed := map[int]bool{len(member): true, 0: e.suffix == ".lz4"}
		if !e.hasEndMark {
			ends, lastBlock := []int{0}, len(e.encode(nil, step))
			if bytes.HasPrefix(member, []byte(snappyIdentifier)) {
				ends, lastBlock = append(ends, len(snappyIdentifier)), 0
			}
			for size := step; size < len(plain)+step; size += step {
				ends = append(ends, len(e.encode(plain[:min(size, len(plain))], step))-lastBlock)
			}
			for _, end := range ends {
				unnoticed[end], unnoticed[len(member)+end] = true, true
			}
		}
		decoded := 0
		for size := range len(file) {
			got := readEveryWay(t, file[:size], "a"+e.suffix)
			if unnoticed[size] && got.err != nil || !unnoticed[size] && !got.isTruncated() ||
				!bytes.HasPrefix(whole, got.plain) || len(got.plain) < decoded {
				t.Fatalf("%d of %d bytes: got %v, after %d bytes from a shorter file", size, len(file), got, decoded)
			}
			decoded = len(got.plain)
		}
		if decoded < len(whole)-step || e.hasChecksum && e.hasEndMark && decoded < len(whole) {
			t.Errorf("without the last byte: got %d of %d bytes", decoded, len(whole))
		}
	})
}

func TestACutBzip2BlockInventsNothing(t *testing.T) {
	plain := rows(30_000)
	file := bzip2Encoder.encode(plain, 0)
	sizes := map[int]bool{}
	for size := 3; size < len(file); size += 7 {
		got := read(file[:size], "a.bz2")
		sizes[len(got.plain)] = true
		if !got.isTruncated() || !bytes.HasPrefix(plain, got.plain) {
			t.Fatalf("%d of %d bytes: got %v", size, len(file), got)
		}
	}
	if len(sizes) < 3 {
		t.Errorf("the blocks before a cut were not returned: got only the sizes %v", sizes)
	}
}

func TestADamagedFileIsNeverTakenForText(t *testing.T) {
	plain := rows(60)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		file := e.encode(plain, 200)
		for at := range file {
			for _, flip := range []byte{0x01, 0x20, 0xf8} {
				damaged := slices.Clone(file)
				damaged[at] ^= flip
				got := read(damaged, "a"+e.suffix)
				// A snappy chunk's kind has no checksum, and half of its values say to skip the chunk.
				isSkipped := e.name == "snappy stream" && file[at] <= snappyStored &&
					damaged[at] >= snappyFirstSkippable
				if !got.compressed || e.hasChecksum && !isSkipped && got.err == nil && !bytes.Equal(got.plain, plain) {
					t.Fatalf("byte %d ^ %#x: got %v", at, flip, got)
				}
			}
		}
		for _, size := range []int{4 << 10, 1 << 20} {
			if got := read(make([]byte, size), "a"+e.suffix); !got.isDamaged() {
				t.Errorf("%d zeros: got %v", size, got)
			}
		}
	})
}

func TestTrailingBytesAreDamage(t *testing.T) {
	plain := rows(60)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		for _, trailer := range []string{"\n", "1,2", "1,2,another row\n", "\x00\x00\x00\x00\x00\x00\x00\x00garbage"} {
			got := readEveryWay(t, append(e.encode(plain, 200), trailer...), "a"+e.suffix)
			// Where blocks have no magic number, any bytes may be the start of one.
			if !bytes.Equal(got.plain, plain) || !got.isDamaged() && (e.hasEndMark || !got.isTruncated()) {
				t.Errorf("followed by %q: got %v", trailer, got)
			}
		}
	})
}

func TestOnlyZerosMayPadGzip(t *testing.T) {
	plain := rows(60)
	member := gzipped(plain, 200)
	for _, size := range []int{1, 512, 300_000} {
		padded := slices.Concat(member, make([]byte, size))
		if got := read(padded, "a.gz"); !got.is(plain, true) {
			t.Errorf("%d zeros: got %v", size, got)
		}
		if got := read(slices.Concat(padded, member), "a.gz"); !got.isDamaged() {
			t.Errorf("%d zeros in place of a member: got %v", size, got)
		}
	}
}

func TestAFailureToReadIsNotCorruption(t *testing.T) {
	plain := rows(60)
	failures := []error{errors.New("the connection broke"), io.ErrUnexpectedEOF, fmt.Errorf("lost: %w", io.EOF)}
	check := func(t *testing.T, file []byte, name string) {
		for size := range len(file) + 1 {
			failure := failures[size%len(failures)]
			got := readFrom(io.MultiReader(bytes.NewReader(file[:size]), iotest.ErrReader(failure)), name, 1000)
			if got.err != failure { //nolint:errorlint // it must come back unwrapped
				t.Fatalf("%q after %d of %d bytes: got %v", failure, size, len(file), got)
			}
		}
	}
	check(t, plain, "a.csv")
	forEachEncoder(t, func(t *testing.T, e encoder) {
		member := e.encode(plain, 200)
		check(t, slices.Concat(member, member), "a"+e.suffix)
	})
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestClaimedSizesAreRefusedInLittleMemory(t *testing.T) {
	hadoop := func(block, chunk uint32, content string) string {
		return string(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, block), chunk)) + content
	}
	for _, claim := range []struct {
		name, file, message string
		mebibytes           uint64
	}{
		{"window.zst", zstdMagic + "\x00\xf8\x01\x00\x00", "more than 128 MiB", 1},
		{"just-over.zst", zstdMagic + "\x00\x89\x01\x00\x00", "more than 128 MiB", 1},
		{"segment.zst", zstdMagic + "\xe0\x00\x00\x00\x00\x00\x00\x00\x10\x01\x00\x00", "more than 128 MiB", 1},
		{"dictionary.zst", zstdMagic + "\x01\x00\x07\x01\x00\x00", "needs a dictionary", 1},
		{"skippable.zst", "\x50\x2a\x4d\x18\xff\xff\xff\xff", "cut short", 1},
		{"block.lz4", lz4Magic + "\x64\x70\xb9\xff\xff\xff\x7f", "damaged", 13},
		{"chunk.sz", snappyIdentifier + "\x00\xff\xff\xff", "impossible size", 1},
		{"plain.sz", snappyIdentifier + "\x00\x09\x00\x00sum.\xff\xff\xff\xff\x07", "holds more", 1},
		{"chunk.snappy", hadoop(1<<31-1, 1<<30, ""), "more than 16 MiB", 1},
		{"negative.snappy", hadoop(1<<31, 1, "\x00"), "impossible size", 1},
		{"plain.snappy", hadoop(1<<31-1, 5, "\xff\xff\xff\xff\x07"), "more than 16 MiB", 1},
		{"missing.snappy", hadoop(16<<20, 16<<20, ""), "cut short", 17},
		{"plain.lz4", hadoop(1<<31-1, 2, "\xff\xff"), "more than 16 MiB", 1},
	} {
		var got outcome
		allocated := allocatedBy(func() { got = read([]byte(claim.file), claim.name) })
		if !strings.Contains(fmt.Sprint(got.err), claim.message) || allocated > claim.mebibytes<<20 {
			t.Errorf("%s: got %v, having allocated %d bytes", claim.name, got, allocated)
		}
	}
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	plain := rows(30_000)
	forEachEncoder(t, func(t *testing.T, e encoder) {
		const members = 60
		file := bytes.Repeat(e.encode(plain, 300_000), members)
		allocated := allocatedBy(func() {
			reader, _, err := Decompress(bytes.NewReader(file), "")
			if n := must(io.Copy(io.Discard, must(reader, err))); n != int64(members*len(plain)) {
				t.Errorf("got %d bytes", n)
			}
		})
		if allocated > uint64(members*len(plain)/3) {
			t.Errorf("allocated %d bytes to decode %d", allocated, members*len(plain))
		}
	})
}

func TestTheLargestZstdWindowIsAccepted(t *testing.T) {
	if got := read([]byte(zstdMagic+"\x00\x88\x19\x00\x001,2"), ""); !got.is([]byte("1,2"), true) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkDecompress(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	var plain []byte
	for len(plain) < 8<<20 {
		plain = fmt.Appendf(plain, "%d,%.3f,name-%d\n", random.IntN(10), random.Float64(), random.IntN(1000))
	}
	for _, e := range encoders {
		b.Run(e.name, func(b *testing.B) {
			file, buffer := e.encode(plain, 256<<10), make([]byte, len(plain))
			b.SetBytes(int64(len(plain)))
			for b.Loop() {
				reader, _, err := Decompress(bytes.NewReader(file), "")
				must(io.ReadFull(must(reader, err), buffer))
			}
		})
	}
}
