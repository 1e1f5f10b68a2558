package codec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"slices"
	"testing"
)

func compress(with Compression, file io.Writer, plain []byte) (err error) {
	writer := with.NewWriter(file)
	for piece := range slices.Chunk(plain, 300_000) {
		_, failure := writer.Write(piece)
		err = errors.Join(err, failure)
	}
	return errors.Join(err, writer.Close())
}

func TestWhatIsCompressedComesBack(t *testing.T) {
	long := bytes.Repeat(rows(1000), 420)
	for _, with := range compressions {
		for _, plain := range [][]byte{{}, rows(1), long[:deflateChunkBytes], long} {
			var file bytes.Buffer
			must(0, compress(with, &file, plain))
			own, _, err := Decompress(bytes.NewReader(file.Bytes()), "part"+with.Suffix)
			readers := []io.Reader{must(own, err)}
			switch with.Name {
			case "gzip":
				firstMember := must(gzip.NewReader(&file))
				firstMember.Multistream(false)
				readers = append(readers, firstMember)
			case "zlib":
				readers = append(readers, must(zlib.NewReader(&file)))
			}
			for _, reader := range readers {
				if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, plain) {
					t.Errorf("%s: got %d bytes of %d, and %v", with.Name, len(got), len(plain), err)
				}
			}
		}
	}
}

func TestAFailedWriteIsReported(t *testing.T) {
	for _, with := range compressions {
		reader, closed := io.Pipe()
		must(0, reader.Close())
		if err := compress(with, closed, rows(10)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: got %v", with.Name, err)
		}
	}
}

func TestCompressionsGoByNameOrSuffix(t *testing.T) {
	for name, want := range map[string]string{
		"": "none", "GZIP": "gzip", "gz": "gzip", "deflate": "zlib", "bzip2": "",
	} {
		if found, err := FindCompression(name); found.Name != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v", name, found.Name, err)
		}
	}
}
