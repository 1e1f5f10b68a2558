package inflate

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/flate"
)

func generated(size int, appendRecord func([]byte, *rand.Rand) []byte) (plain []byte) {
	for random := rand.New(rand.NewPCG(1, 2)); len(plain) < size; {
		plain = appendRecord(plain, random)
	}
	return plain[:size]
}

func noise(size int) []byte {
	return generated(size, func(plain []byte, random *rand.Rand) []byte { return append(plain, byte(random.Int())) })
}

func decimalRows(size int) []byte {
	return generated(size, func(plain []byte, random *rand.Rand) []byte {
		return fmt.Appendf(plain, "%d,%.6f,%.3e,name-%d\n",
			random.IntN(10), random.Float64(), random.NormFloat64(), random.IntN(1000))
	})
}

func sparseImages(size int) []byte {
	return generated(size, func(plain []byte, random *rand.Rand) []byte {
		for range random.IntN(10) {
			plain = append(plain, byte(min(random.IntN(320), 255)))
		}
		return append(plain, make([]byte, 10+random.IntN(15))...)
	})
}

func keyedRecords(size int) []byte {
	return generated(size, func(plain []byte, random *rand.Rand) []byte {
		for key := range 26 {
			plain = fmt.Appendf(plain, "\n\x13\n\x03C%02d\x12\x0c\n\n\n\x08%08x",
				key, random.Uint32N(1<<(key+1))*0x9e3779b1)
		}
		return plain
	})
}

func BenchmarkInflate(b *testing.B) {
	const plainBytes = 8 << 20
	withLoop := func(loop bulkLoop) func(*bufio.Reader) io.Reader {
		return func(source *bufio.Reader) io.Reader {
			decoder := new(Reader)
			decoder.Reset(source)
			decoder.bulk = loop
			return decoder
		}
	}
	for _, data := range []struct {
		name     string
		generate func(size int) []byte
	}{{"csv", decimalRows}, {"images", sparseImages}, {"records", keyedRecords}} {
		stream, buffer := deflated(data.generate(plainBytes), 6), make([]byte, 512<<10)
		for _, decoder := range []struct {
			name string
			open func(*bufio.Reader) io.Reader
		}{
			{"klauspost", func(source *bufio.Reader) io.Reader { return flate.NewReader(source) }},
			{"portable", withLoop(portableBulkLoop)},
			{"fastest", withLoop(fastestBulkLoop)},
		} {
			b.Run(data.name+"/"+decoder.name, func(b *testing.B) {
				b.SetBytes(plainBytes)
				for b.Loop() {
					plain := decoder.open(bufio.NewReaderSize(bytes.NewReader(stream), 128<<10))
					for range plainBytes / len(buffer) {
						must(io.ReadFull(plain, buffer))
					}
				}
			})
		}
	}
}
