package feed

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/tfrecord"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// compress writes two members where the format allows that.
func compress(codec string, content []byte) []byte {
	var file bytes.Buffer
	for _, member := range [][]byte{content[:len(content)/2], content[len(content)/2:]} {
		var writer io.WriteCloser
		switch codec {
		case "gzip":
			writer = gzip.NewWriter(&file)
		case "zlib":
			writer = zlib.NewWriter(&file)
		case "zstd":
			writer, _ = zstd.NewWriter(&file, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16),
				zstd.WithEncoderLevel(zstd.SpeedFastest))
		default:
			return content
		}
		_, _ = writer.Write(member)
		_ = writer.Close()
	}
	return file.Bytes()
}

// A kind of data gives, for an id, a record and the value that its first feature is to have.
type kind struct {
	name, header string
	features     []batch.Feature
	format       string
	// hasBoundaries says that split_files=True cannot go wrong.
	hasBoundaries bool
	good, bad     func(id int, random *rand.Rand) (record string, value any)
}

func nestedRecords(id int, random *rand.Rand) (string, any) {
	payload := []byte(fmt.Sprint(id))
	for range random.IntN(4) {
		payload = tfrecord.Append(payload, tfrecord.Append(nil, bytes.Repeat([]byte("x"), random.IntN(99))))
	}
	return string(tfrecord.Append(nil, payload)), string(payload)
}

func flatRecord(id int, random *rand.Rand) (string, any) {
	payload := fmt.Sprint(id, strings.Repeat(".", random.IntN(pick(random, 9, 99, 99, 99, 999))))
	return string(tfrecord.Append(nil, []byte(payload))), payload
}

func flipped(write func(int, *rand.Rand) (string, any), places ...int) func(int, *rand.Rand) (string, any) {
	return func(id int, random *rand.Rand) (string, any) {
		record, _ := write(id, random)
		damaged := []byte(record)
		damaged[pick(random, places...)] ^= 0x40
		return string(damaged), nil
	}
}

var rawFeatures = []batch.Feature{{Name: scan.RawFeature, DType: batch.String}}

var kinds = []kind{
	{
		name: "quoted newlines", header: "Title\r\ntext,id\r\n",
		features: []batch.Feature{{Name: "text", DType: batch.String}, {Name: "id", DType: batch.Int64}},
		good: func(id int, random *rand.Rand) (string, any) {
			text := fmt.Sprint(id,
				strings.Repeat(pick(random, "\nrow,7\n", "\r\n\"é\",8\r", ","), random.IntN(pick(random, 3, 30))))
			return fmt.Sprintf("\"%s\",%d\r\n", strings.ReplaceAll(text, `"`, `""`), id), text
		},
		bad: func(_ int, random *rand.Rand) (string, any) {
			return pick(random, "a,b\n", "a,1,2\n", "\"a\nb\",\n"), nil
		},
	},
	{
		name: "numbers", header: "id,x\n", hasBoundaries: true,
		features: []batch.Feature{{Name: "id", DType: batch.Int64}, {Name: "x", DType: batch.Float32}},
		good: func(id int, random *rand.Rand) (string, any) {
			return fmt.Sprintf("%d,%.*f%s",
				id, random.IntN(150), random.Float64(), pick(random, "\n", "\r\n", "\r", "\n\n")), int64(id)
		},
		bad: func(_ int, random *rand.Rand) (string, any) { return pick(random, "1,x\n", "1\n"), nil },
	},
	{
		name:     "nested records",
		features: rawFeatures,
		format:   scan.RawTFRecord,
		good:     nestedRecords,
		bad:      flipped(nestedRecords, 0, 7, 9, 12),
	},
	{
		name:          "flat records",
		features:      rawFeatures,
		format:        scan.RawTFRecord,
		hasBoundaries: true,
		good:          flatRecord,
		bad:           flipped(flatRecord, 12),
	},
}

// writeKind returns the values of the good rows in file order, and the number of bad ones.
func writeKind(t *testing.T, folder string, data kind, random *rand.Rand) (values []any, bad int) {
	hasBad, id := random.IntN(3) == 0, 0
	for part := range 1 + random.IntN(4) {
		content, lastWasBad := []byte(data.header), true
		for range random.IntN(pick(random, 4, 100, 4000)) + max(1-part, 0) {
			write := data.good
			lastWasBad = hasBad && !lastWasBad && random.IntN(50) == 0
			if lastWasBad {
				write, bad = data.bad, bad+1
			}
			record, value := write(id, random)
			content, id = append(content, record...), id+1
			if value != nil {
				values = append(values, value)
			}
		}
		writeFile(t, folder, fmt.Sprint("part-", part),
			compress(pick(random, "", "", "", "gzip", "zlib", "zstd"), content))
	}
	return values, bad
}

func TestTuningNeverChangesTheRows(t *testing.T) {
	t.Parallel()
	seeds := uint64(160)
	if testing.Short() {
		seeds /= 5
	}
	for seed := range seeds {
		data := kinds[seed%uint64(len(kinds))]
		t.Run(fmt.Sprint(seed, " ", data.name), func(t *testing.T) {
			random, folder := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			values, bad := writeKind(t, folder, data, random)
			request := spec{
				Object: "shared", Inputs: [][]string{{folder}}, Features: data.features,
				Options: scan.Options{Format: data.format, MaxBadRows: bad},
				Shard:   true, Weighted: true, BatchSize: 1 + random.IntN(300), Replicas: 1 + random.IntN(2),
				Epochs:  1 + random.IntN(2),
				Threads: 1 + 2*random.IntN(6), Tail: pick(random, core.Keep, core.Pad, core.Drop),
				Ordered: random.IntN(3) > 0,
				Shuffle: random.IntN(2) == 0, ShuffleBytes: pick(random, 0, 1, 1, 1<<19),
				SplitFiles: pick(random, nil, new(data.hasBoundaries)),
			}
			tuning := sizes{block: pick(random, 1, 1<<13, 1<<19), ring: pick(random, 1, 1<<17, 1<<26)}
			services, openFiles := startTunedServices(t, 1+random.IntN(4), tuning), pick(random, 0, 1, 3, 64)
			for _, service := range services {
				service.config.OpenFiles = openFiles
			}
			checkSharing(t, services, request, values, bad)
		})
	}
}

func iterateTogether(t *testing.T, services []*Service, request spec) [][][][]any {
	results := make([][][][]any, len(services))
	var workers sync.WaitGroup
	for i, service := range services {
		workers.Go(func() {
			var err error
			results[i], err = iterate(service, request)
			if err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	return results
}

// realValues gives the first feature of the rows that are not filler.
func realValues(batches [][][]any) (values []any) {
	for _, tensors := range batches {
		for row, weight := range tensors[len(tensors)-1] {
			if weight == 1.0 {
				values = append(values, tensors[0][row])
			}
		}
	}
	return values
}

func totalsOf(services []*Service, request spec) (totals statistics) {
	for _, service := range services {
		own := service.stateOf(&request).statistics()
		totals.DroppedRows, totals.BadRows = totals.DroppedRows+own.DroppedRows, totals.BadRows+own.BadRows
	}
	return totals
}

func checkSharing(t *testing.T, services []*Service, request spec, values []any, bad int) {
	results := iterateTogether(t, services, request)
	got, want := realValues(slices.Concat(results...)), slices.Repeat(values, request.Epochs)
	totals := totalsOf(services, request)
	if len(got)+int(totals.DroppedRows) != len(want) || int(totals.BadRows) != bad*request.Epochs ||
		request.Tail != core.Drop && totals.DroppedRows > 0 {
		t.Errorf("got %d rows and %+v; want %d, and %d bad ones in each epoch", len(got), totals, len(want), bad)
	}
	missing := map[any]int{}
	for _, value := range want {
		missing[value]++
	}
	for _, value := range got {
		missing[value]--
		if missing[value] < 0 {
			t.Fatalf("%q is not in the files, or came too often", value)
		}
	}
	if len(services) == 1 && request.Ordered && !request.Shuffle && request.Tail != core.Drop &&
		!slices.Equal(got, want) {
		t.Error("the rows are not in file order")
	}
	for i, batches := range results {
		short := slices.ContainsFunc(batches, func(tensors [][]any) bool {
			return len(tensors[0]) != request.BatchSize
		})
		if request.Tail != core.Keep &&
			(short || len(batches) != len(results[0]) || len(batches)%request.Replicas != 0) {
			t.Errorf("worker %d has %d batches (short: %v) for %d replicas, and worker 0 has %d",
				i, len(batches), short, request.Replicas, len(results[0]))
		}
	}
}

func writeRows(t *testing.T, data kind, codecs []string, rowCounts ...int) (request spec, values []any) {
	random, folder := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	for part, rows := range rowCounts {
		content := []byte(data.header)
		for range rows {
			record, value := data.good(len(values), random)
			content, values = append(content, record...), append(values, value)
		}
		writeFile(t, folder, fmt.Sprintf("part-%02d", part), compress(codecs[part%len(codecs)], content))
	}
	return spec{
		Object: "shared", Inputs: [][]string{{folder}}, Features: data.features,
		Options:   scan.Options{Format: data.format},
		BatchSize: 50, Replicas: 1, Epochs: 1, Ordered: true, Shard: true, Tail: core.Keep, Weighted: true,
	}, values
}

var uncompressed = []string{""}

func areSameBatches(some, others [][][]any) bool {
	return slices.EqualFunc(some, others, func(a, b [][]any) bool { return slices.EqualFunc(a, b, slices.Equal) })
}

func TestLockStepWastesLittleAndRepeatsItself(t *testing.T) {
	t.Parallel()
	for name, rowCounts := range map[string][]int{
		"skewed": {20000, 30, 1, 900}, "one file": {20000}, "many files": slices.Repeat([]int{30, 250}, 130),
		"one among empty files": append(make([]int, 300), 10000),
	} {
		if testing.Short() && name != "skewed" {
			continue
		}
		codecs := []string{"gzip", ""}
		if len(rowCounts) > 256 {
			codecs = uncompressed
		}
		request, values := writeRows(t, kinds[1], codecs, rowCounts...)
		request.Shuffle, request.Seed, request.ShuffleBytes = true, new(uint64(3)), 1<<20
		for _, request.Tail = range []core.Tail{core.Pad, core.Drop} {
			results := iterateTogether(t, startServices(t, 3), request)
			delivered := 3 * len(results[0]) * request.BatchSize
			if waste := max(delivered-len(values), len(values)-delivered); waste > len(values)/50+3*request.BatchSize {
				t.Errorf("%s, %s: %d rows for %d", name, request.Tail, delivered, len(values))
			}
			again := iterateTogether(t, startTunedServices(t, 3, sizes{defaultSizes.block, 1}), request)
			if !slices.EqualFunc(again, results, areSameBatches) {
				t.Errorf("%s, %s: the same seed gave other batches", name, request.Tail)
			}
		}
	}
}

func TestASlowWorkerLeavesItsRowsToTheOthers(t *testing.T) {
	t.Parallel()
	for _, rowCounts := range [][]int{{6000}, slices.Repeat([]int{200}, 30)} {
		for _, shuffle := range []bool{false, true} {
			request, values := writeRows(t, kinds[0], uncompressed, rowCounts...)
			request.Shuffle = shuffle
			services := startServices(t, 2)
			slow := connect(services[0], testKey, wire.Iterate, request)
			first, _, err := slow.next()
			if err != nil {
				t.Fatal(err)
			}
			fast, err := iterate(services[1], request)
			rest, slowErr := slow.rest()
			if own := len(realValues(append(rest, first))); err != nil || slowErr != nil || own > len(values)/4 ||
				own+len(realValues(fast)) != len(values) {
				t.Errorf("%d files, shuffle %v: the slow worker got %d of %d rows; %v, %v",
					len(rowCounts), shuffle, own, len(values), err, slowErr)
			}
		}
	}
}

// In sorted data each tenth stands for a label. Every run of 500 rows must have nearly all labels.
func TestShufflingMixesSortedDataThatOutgrowsTheBuffer(t *testing.T) {
	t.Parallel()
	const rows = 40000
	for name, test := range map[string]struct {
		data      kind
		codec     string
		rowCounts []int
	}{
		"numbers":       {kinds[1], "", []int{rows}},
		"gzip":          {kinds[1], "gzip", []int{rows}},
		"records":       {kinds[2], "", []int{rows}},
		"unequal files": {kinds[0], "", []int{rows / 2, rows / 4, rows / 8, rows / 8}},
	} {
		if testing.Short() && name != "gzip" {
			continue
		}
		request, values := writeRows(t, test.data, []string{test.codec}, test.rowCounts...)
		request.Shuffle, request.Seed, request.ShuffleBytes = true, new(uint64(1)), 1<<20
		labels := map[any]int{}
		for i, value := range values {
			labels[value] = 10 * i / rows
		}
		batches, err := iterate(startServices(t, 1)[0], request)
		if err != nil {
			t.Fatal(err)
		}
		for run := range slices.Chunk(realValues(batches), 500) {
			seen := map[int]bool{}
			for _, value := range run {
				seen[labels[value]] = true
			}
			if len(seen) < 7 {
				t.Errorf("%s: 500 rows in a row have only %d labels", name, len(seen))
				break
			}
		}
	}
}

func TestIndependentWorkersEachSeeEverySortedFile(t *testing.T) {
	t.Parallel()
	request, values := writeRows(t, kinds[1], uncompressed, slices.Repeat([]int{500}, 8)...)
	request.Shuffle, request.Seed, request.BatchSize = true, new(uint64(1)), 200
	for _, request.Epochs = range []int{0, 1} {
		for _, service := range startServices(t, 2) {
			worker := connect(service, testKey, wire.Iterate, request)
			first, _, err := worker.next()
			worker.close()
			if err != nil {
				t.Fatal(err)
			}
			files := map[int]bool{}
			for _, id := range first[0] {
				files[slices.Index(values, id)/500] = true
			}
			if len(files) < 8 {
				t.Errorf("epochs %d: a batch draws on %d files", request.Epochs, len(files))
			}
		}
	}
}
