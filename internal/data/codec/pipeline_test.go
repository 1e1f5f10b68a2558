package codec_test

import (
	"bufio"
	"bytes"
	stdgzip "compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/tfrecord"
)

// BenchmarkGzipToBatches shows what our own inflater gains over klauspost/compress end to end: from a gzip file,
// through framing and decoding, to batches, on one thread. The rows follow those of bench/synthetic.py.
//
// The two readers take turns within each iteration, and are timed by the process's CPU time, so that other load on
// the machine affects both alike. The gain is how many more rows a CPU second gives with our reader.
func BenchmarkGzipToBatches(b *testing.B) {
	for _, each := range gzipWorkloads() {
		b.Run(each.name, func(b *testing.B) {
			pipeline := newPipeline(b, each)
			library := newLibraryReader()
			var ours, theirs time.Duration
			for b.Loop() {
				ours += pipeline.measure(b, openWithCodec)
				theirs += pipeline.measure(b, library.open)
			}
			rows := float64(b.N * pipeline.rows)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rows/ours.Seconds(), "own-rows/cpu-s")
			b.ReportMetric(rows/theirs.Seconds(), "klauspost-rows/cpu-s")
			b.ReportMetric(100*(theirs.Seconds()/ours.Seconds()-1), "%gain")
		})
	}
}

func openWithCodec(file io.Reader) (io.Reader, error) {
	plain, _, err := codec.Decompress(file, "part-0.gz")
	return plain, err
}

// A libraryReader uses klauspost/compress at its fastest. Its buffers are reused from file to file, and its source is
// a *bufio.Reader, for which the library has a specialised loop, of the size that package codec uses.
type libraryReader struct {
	source  *bufio.Reader
	decoder gzip.Reader
}

func newLibraryReader() *libraryReader {
	return &libraryReader{source: bufio.NewReaderSize(nil, 128<<10)}
}

func (r *libraryReader) open(file io.Reader) (io.Reader, error) {
	r.source.Reset(file)
	return &r.decoder, r.decoder.Reset(r.source)
}

const (
	plainBytes = 16 << 20
	blockBytes = 512 << 10
	batchRows  = 1024
)

type framer interface {
	Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error)
}

// A pipeline does a feed's work on one gzip file: it fills a block, frames it, and decodes its rows into batches.
type pipeline struct {
	file      []byte
	rows      int
	newFramer func() framer
	decoder   batch.Decoder
	builder   *batch.Builder
	memory    batch.Heap
	block     []byte
	spans     []batch.Span
	// run is here so that passing it to the decoder does not allocate.
	run batch.Run
	// row is the next row of the open batch.
	row int
}

func newPipeline(b *testing.B, workload gzipWorkload) *pipeline {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	p := &pipeline{block: make([]byte, blockBytes, blockBytes+batch.Padding)}
	var plain []byte
	for random := rand.New(rand.NewPCG(1, 2)); len(plain) < plainBytes; p.rows++ {
		plain = workload.appendRow(plain, random)
	}
	// The standard library's default level is close to zlib's, with which TensorFlow and gzip write such files.
	var file bytes.Buffer
	writer := stdgzip.NewWriter(&file)
	_, err := writer.Write(plain)
	check(errors.Join(err, writer.Close()))
	p.file = file.Bytes()

	if workload.isCSV {
		format, err := detect.Sniff(plain, true, detect.Options{Header: new(false)}, workload.features)
		check(err)
		p.newFramer = func() framer { return format.NewFramer() }
		p.decoder, err = format.NewDecoder(workload.features)
		check(err)
	} else {
		p.newFramer = func() framer { return new(example.Framer) }
		p.decoder, err = example.NewDecoder(workload.features)
		check(err)
	}
	layout, err := batch.NewLayout(workload.features, batchRows, false)
	check(err)
	p.builder = layout.NewBuilder()
	check(p.builder.Start(&p.memory))
	return p
}

// measure reads the whole file, and returns the CPU time that that took.
func (p *pipeline) measure(b *testing.B, open func(io.Reader) (io.Reader, error)) time.Duration {
	started := cpuTime(b)
	plain, err := open(bytes.NewReader(p.file))
	if err != nil {
		b.Fatal(err)
	}
	if rows, err := p.read(plain); rows != p.rows || err != nil {
		b.Fatalf("read %d of %d rows: %v", rows, p.rows, err)
	}
	return cpuTime(b) - started
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (p *pipeline) read(plain io.Reader) (rows int, _ error) {
	framer := p.newFramer()
	for filled, final := 0, false; !final; {
		more, err := codec.Fill(plain, p.block[filled:])
		filled += more
		final = errors.Is(err, io.EOF)
		if err != nil && !final {
			return rows, err
		}
		var consumed int
		p.spans, consumed, err = framer.Frame(p.block[:filled], final, p.spans[:0])
		if err == nil {
			err = p.decode(p.spans)
		}
		if err != nil {
			return rows, err
		}
		rows += len(p.spans)
		filled = copy(p.block, p.block[consumed:filled])
	}
	return rows, nil
}

func (p *pipeline) decode(spans []batch.Span) error {
	for len(spans) > 0 {
		taken := batch.RunRows
		if !p.decodeRun(spans) {
			taken = 1
			if err := p.decoder.Decode(p.block[spans[0].Start:spans[0].End], p.builder, p.row); err != nil {
				return err
			}
		}
		spans = spans[taken:]
		p.row += taken
		if p.row == batchRows {
			p.row = 0
			if err := errors.Join(p.builder.Finish(batchRows, 0), p.builder.Start(&p.memory)); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeRun decodes the first batch.RunRows rows at once, if the decoder can and the batch has room.
func (p *pipeline) decodeRun(spans []batch.Span) bool {
	decoder, takesRuns := p.decoder.(batch.RunDecoder)
	if !takesRuns || len(spans) < batch.RunRows || p.row%batch.RunRows != 0 {
		return false
	}
	for i := range p.run.Records {
		p.run.Records[i] = p.block[spans[i].Start:spans[i].End]
	}
	return decoder.DecodeRun(&p.run, p.builder, p.row)
}

type gzipWorkload struct {
	name      string
	isCSV     bool
	features  []batch.Feature
	appendRow func(file []byte, random *rand.Rand) []byte
}

func gzipWorkloads() []gzipWorkload {
	return []gzipWorkload{
		{"mnist-tfrecord-gzip", false, mnistFeatures(batch.Int64), appendMNISTRecord},
		{"criteo-tfrecord-gzip", false, criteoFeatures(batch.Int64, batch.Float32, batch.Int64), appendCriteoRecord},
		{"mnist-csv-gzip", true, byPosition(mnistFeatures(batch.Int32)), appendMNISTLine},
		{"criteo-tsv-gzip", true, byPosition(criteoFeatures(batch.Int32, batch.Int32, batch.String)), appendCriteoLine},
	}
}

// byPosition gives the features a table's columns from left to right, and 0 for a missing number.
func byPosition(features []batch.Feature) []batch.Feature {
	column := 0
	for i := range features {
		feature := &features[i]
		for range feature.Width() {
			feature.Columns = append(feature.Columns, batch.Source{Index: column})
			column++
		}
		if feature.DType != batch.String {
			feature.Default = [][]byte{make([]byte, feature.DType.Size())}
		}
	}
	return features
}

func appendExample(file []byte, record tfrecord.Example) []byte {
	payload, _ := record.Marshal() // its names are UTF-8
	return tfrecord.Append(file, payload)
}

const imageSide = 28

func mnistFeatures(dtype batch.DType) []batch.Feature {
	return []batch.Feature{
		{Name: "label", DType: dtype},
		{Name: "image", DType: dtype, Shape: []int{imageSide * imageSide}},
	}
}

// drawImage draws one stroke in each of the 20 middle lines, which leaves 80% of the pixels zero.
func drawImage(random *rand.Rand) []int64 {
	image := make([]int64, imageSide*imageSide)
	for line := 4; line < 24; line++ {
		start := line*imageSide + 4 + random.IntN(10)
		for offset := range 3 + random.IntN(11) {
			image[start+offset] = 1 + random.Int64N(255)
		}
	}
	return image
}

func appendMNISTRecord(file []byte, random *rand.Rand) []byte {
	return appendExample(file, tfrecord.Example{
		"label": tfrecord.Int64List{random.Int64N(10)},
		"image": tfrecord.Int64List(drawImage(random)),
	})
}

func appendMNISTLine(file []byte, random *rand.Rand) []byte {
	file = fmt.Append(file, random.IntN(10))
	for _, pixel := range drawImage(random) {
		file = fmt.Appendf(file, ",%d", pixel)
	}
	return append(file, '\n')
}

// The share of blank cells in each column of Criteo's click logs.
var (
	countBlankRates    = []float64{.45, 0, .21, .22, .03, .22, .04, 0, .04, .45, .04, .77, .22}
	categoryBlankRates = []float64{
		0, 0, .03, .03, 0, .12, 0, 0, 0, 0, 0, .03, 0, 0, 0, .03, 0, 0, .44, .44, .03, .76, 0, .03, .44, .44,
	}
)

func countName(column int) string    { return fmt.Sprintf("I%02d", column+1) }
func categoryName(column int) string { return fmt.Sprintf("C%02d", column+1) }

func criteoFeatures(label, count, category batch.DType) []batch.Feature {
	features := []batch.Feature{{Name: "label", DType: label}}
	for column := range countBlankRates {
		features = append(features, batch.Feature{Name: countName(column), DType: count})
	}
	for column := range categoryBlankRates {
		features = append(features, batch.Feature{Name: categoryName(column), DType: category})
	}
	return features
}

// drawCount returns a log-normal count, or 0 for a blank cell.
func drawCount(random *rand.Rand, column int) (count int64, isBlank bool) {
	if random.Float64() < countBlankRates[column] {
		return 0, true
	}
	return int64(math.Exp(float64(1+column%5) + 1.5*random.NormFloat64())), false
}

// drawCategory returns the hash of a category whose rank follows Zipf's law, or 0 for a blank cell.
func drawCategory(random *rand.Rand, column int) (hash uint32, isBlank bool) {
	if random.Float64() < categoryBlankRates[column] {
		return 0, true
	}
	rank := uint32(math.Pow(10, float64(1+column%7)*random.Float64()))
	return (rank + uint32(column)*1e7) * 0x9e3779b1, false
}

func appendCriteoRecord(file []byte, random *rand.Rand) []byte {
	record := tfrecord.Example{"label": tfrecord.Int64List{random.Int64N(4) / 3}}
	for column := range countBlankRates {
		count, _ := drawCount(random, column)
		record[countName(column)] = tfrecord.FloatList{float32(math.Log(float64(count + 2)))}
	}
	for column := range categoryBlankRates {
		hash, _ := drawCategory(random, column)
		record[categoryName(column)] = tfrecord.Int64List{int64(hash)}
	}
	return appendExample(file, record)
}

func appendCriteoLine(file []byte, random *rand.Rand) []byte {
	file = fmt.Append(file, random.IntN(4)/3)
	for column := range countBlankRates {
		file = append(file, '\t')
		if count, isBlank := drawCount(random, column); !isBlank {
			file = fmt.Append(file, count)
		}
	}
	for column := range categoryBlankRates {
		file = append(file, '\t')
		if hash, isBlank := drawCategory(random, column); !isBlank {
			file = fmt.Appendf(file, "%08x", hash)
		}
	}
	return append(file, '\n')
}
