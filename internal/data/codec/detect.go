package codec

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/tfrecord"
)

// sampleBytes is how much is looked at where the first few bytes leave doubt.
const sampleBytes = 4 << 10

type family string

const (
	gzipFamily   family = "gzip"
	bzip2Family  family = "bzip2"
	zlibFamily   family = "zlib"
	zstdFamily   family = "zstd"
	snappyFamily family = "snappy"
	lz4Family    family = "LZ4"
)

var suffixes = map[string]family{
	".gz": gzipFamily, ".gzip": gzipFamily,
	".bz2": bzip2Family, ".bzip2": bzip2Family,
	".deflate": zlibFamily, ".zlib": zlibFamily, ".zz": zlibFamily,
	".zst": zstdFamily, ".zstd": zstdFamily,
	".snappy": snappyFamily, ".sz": snappyFamily,
	".lz4": lz4Family,
}

// HasSuffix says whether a name ends like a compressed file's.
func HasSuffix(name string) bool { return familyOf(name) != "" }

// Named is the codec that a file's name claims, or 0 for none. Stored positions depend on the order of the values.
type Named uint8

var namedFamilies = []family{"", gzipFamily, zlibFamily, snappyFamily, lz4Family, zstdFamily, bzip2Family}

// OfName returns the codec that a name claims.
func OfName(name string) Named { return Named(slices.Index(namedFamilies, familyOf(name))) }

func familyOf(name string) family { return suffixes[strings.ToLower(path.Ext(name))] }

// signatures are the magic numbers with which no text starts.
var signatures = []struct {
	family family
	agrees func(head []byte) bool
	size   int
	format opener
}{
	{gzipFamily, prefixMatcher(gzipMagic), len(gzipMagic), gzipMembers},
	{bzip2Family, matchesBzip2, bzip2StartBytes, bzip2Members},
	{zstdFamily, prefixMatcher(zstdMagic), len(zstdMagic), zstdAndLZ4Frames},
	{zstdFamily, matchesSkippable, 1 + len(skippableMagicRest), zstdAndLZ4Frames},
	{lz4Family, prefixMatcher(lz4Magic), len(lz4Magic), zstdAndLZ4Frames},
	{lz4Family, matchesSkippable, 1 + len(skippableMagicRest), zstdAndLZ4Frames},
	{snappyFamily, prefixMatcher(snappyIdentifier), len(snappyIdentifier), snappyChunks},
}

func prefixMatcher(magic string) func([]byte) bool {
	return func(head []byte) bool { return matchesPrefix(head, magic) }
}

// foreignMagics start files that the caller can refuse by name: Parquet, Avro, ORC, zip and xz.
// pandas, for one, names a Parquet file after the compression inside it.
var foreignMagics = []string{"PAR1", "Obj\x01", "ORC", "PK\x03\x04", "\xfd7zXZ"}

// detect finds how a file is compressed. It returns nil for a plain file.
func detect(input *source, name string) (opener, error) {
	head := input.peek(tfrecord.HeaderSize)
	named := familyOf(name)
	// A record's length can look like any magic number, but its checksum settles the matter.
	if _, err := tfrecord.RecordSize(head); err == nil {
		return nil, nil
	}
	if len(head) == 0 {
		// Of all these formats, only Hadoop's blocks and a snappy stream can be no bytes at all.
		if named == "" || named == snappyFamily || named == lz4Family {
			return nil, nil
		}
		return nil, io.ErrUnexpectedEOF
	}
	for _, signature := range signatures {
		switch {
		case !signature.agrees(head):
		case len(head) >= signature.size:
			return signature.format, nil
		case named == signature.family || !isPrintable(head):
			return nil, io.ErrUnexpectedEOF
		}
	}
	if found, err := detectHadoop(input, named); found != nil || err != nil {
		return found, err
	}
	if matchesZlib(head) && isZlib(input.peek(sampleBytes), named == zlibFamily) {
		return zlibMembers, nil
	}
	isForeign := slices.ContainsFunc(foreignMagics, func(magic string) bool {
		return bytes.HasPrefix(head, []byte(magic))
	})
	if named == "" || isForeign || isText(input.peek(sampleBytes)) {
		return nil, nil
	}
	if codec, found := hadoopCodecs[named]; found {
		return codec.blocks, nil
	}
	return nil, fmt.Errorf("it is named like %s, but starts like neither that nor text", named)
}
