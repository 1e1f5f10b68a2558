package codec

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/treadle-ml/treadle/tfrecord"
)

func zipped(text string) []byte {
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return file.Bytes()
}

func readAll(file io.Reader) (string, error) {
	plain, _, err := Decompress(file)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(plain)
	return string(content), err
}

func TestContentDecides(t *testing.T) {
	likeGzip := tfrecord.Append(nil, make([]byte, 0x088b1f))
	for want, file := range map[string][]byte{
		"":               nil,
		"1":              []byte("1"),
		"firstsecond":    slices.Concat(zipped("first"), zipped("second")),
		string(likeGzip): likeGzip,
	} {
		if got, err := readAll(bytes.NewReader(file)); got != want || err != nil {
			t.Errorf("got %.20q, %v; want %.20q", got, err, want)
		}
	}
}

func TestEveryTruncationIsCorruption(t *testing.T) {
	member := zipped(strings.Repeat("1,2\n", 100))
	file := slices.Concat(member, member)
	for size := 3; size < len(file); size++ {
		_, err := readAll(bytes.NewReader(file[:size]))
		if _, corrupt := errors.AsType[CorruptError](err); !corrupt && size != len(member) {
			t.Errorf("%d of %d bytes: got %v", size, len(file), err)
		}
	}
}

func TestAFailureToReadIsNotCorruption(t *testing.T) {
	broken := errors.New("the connection broke")
	if _, err := readAll(io.MultiReader(bytes.NewReader(zipped("some text")[:14]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
