package feed

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/backends"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
	"github.com/treadle-ml/treadle/internal/storage/storagetest/farbucket"
)

var bucketOrders = map[string]func(*spec){
	"in order":  func(*spec) {},
	"unordered": func(s *spec) { s.Ordered = false },
	"shuffled":  func(s *spec) { s.Shuffle = true },
}

type paddedRow struct {
	ID      int64  `parquet:"id"`
	Padding string `parquet:"padding,plain"`
}

// encodeRows gives a file whose suffix says how it is written.
func encodeRows(t *testing.T, suffix string, first, count, padding int) []byte {
	var file bytes.Buffer
	rows, text := make([]paddedRow, count), strings.Repeat("x", padding)
	for i := range rows {
		rows[i] = paddedRow{int64(first + i), text}
	}
	switch suffix {
	case "parquet":
		storagetest.Must(t, parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(5000)))
	case "csv.gz":
		writer, _ := gzip.NewWriterLevel(&file, gzip.NoCompression)
		_, _ = writer.Write(encodeRows(t, "csv", first, count, padding))
		storagetest.Must(t, writer.Close())
	default:
		file.WriteString("id,padding\n")
		for _, row := range rows {
			fmt.Fprintf(&file, "%d,%s\n", row.ID, row.Padding)
		}
	}
	return file.Bytes()
}

func serveBucket(t *testing.T, bucket *farbucket.Server) (*storage.Store, spec) {
	storagetest.ServeFarBucket(t, bucket)
	return storagetest.OnLoopback(t, backends.NewStore(nil)), spec{
		Object: "the feed", Inputs: [][]string{{"s3://bucket/rows"}}, Seed: new(uint64(7)),
		Features:  []batch.Feature{{Name: "id", DType: batch.Int64}},
		BatchSize: 100, Replicas: 1, Epochs: 1, Ordered: true, Shard: true, Tail: core.Keep, Weighted: true,
	}
}

func startOn(t *testing.T, store *storage.Store, tasks int) []*Service {
	return startJobOn(t, store, tasks, sizes{block: scan.DefaultBlockBytes, ring: 1 << 20}).services
}

// readIDs checks that each of so many rows comes once, and returns them in the order of their arrival.
func readIDs(t *testing.T, services []*Service, request spec, rows int) (ids []int64) {
	t.Helper()
	for _, batches := range iterateTogether(t, services, request) {
		for _, id := range realValues(batches) {
			ids = append(ids, id.(int64))
		}
	}
	if !isCounting(slices.Sorted(slices.Values(ids)), rows, 1) {
		t.Errorf("the %d rows are not those that were written", len(ids))
	}
	return ids
}

func TestSmallObjectsComeSideBySideAndOnceInAnOrderThatNoSettingChanges(t *testing.T) {
	const files, rowsPerFile = 300, 7
	for _, suffix := range []string{"csv", "csv.gz", "parquet"} {
		var gate storagetest.Gate
		var requests atomic.Int64
		bucket := &farbucket.Server{Intercept: func(*http.Request, string, int64, int64) bool {
			if requests.Add(1) > 10 { // the first are for planning
				gate.Pass(t)
			}
			return false
		}}
		for i := range files {
			bucket.Put(fmt.Sprintf("rows/part-%03d.%s", i, suffix), encodeRows(t, suffix, i*rowsPerFile, rowsPerFile, 9))
		}
		store, base := serveBucket(t, bucket)
		for name, change := range bucketOrders {
			request := base
			change(&request)
			requests.Store(0)
			gate.Close(32)
			ids := readIDs(t, startOn(t, store, 1), request, files*rowsPerFile)
			if traffic := bucket.TakeTraffic(); traffic.Requests > files+10 {
				t.Errorf("%s, %s: %+v", suffix, name, traffic)
			}

			oneByOne := startOn(t, store, 1)
			oneByOne[0].config.OpenFiles = 1
			if !slices.Equal(ids, readIDs(t, oneByOne, request, files*rowsPerFile)) {
				t.Errorf("%s, %s: the setting changes the order", suffix, name)
			}
			// The server may not have noticed yet that the request before is over.
			if traffic := bucket.TakeTraffic(); name == "in order" && traffic.MostAtOnce > 8 {
				t.Errorf("%s, one by one: %+v", suffix, traffic)
			}
		}

		requests.Store(6)
		gate.Close(10)
		base.Features = nil
		if answer, err := ask(startOn(t, store, 1)[0], testKey, wire.Infer, base); err != nil ||
			!strings.Contains(answer, "padding") || !gate.HasOpened() {
			t.Errorf("%s: inferred %s, %v", suffix, answer, err)
		}
	}
}

func TestALargeObjectComesSideBySideAndAboutOnce(t *testing.T) {
	const rows = 72_000 // more than is read in stripes
	if testing.Short() {
		t.Skip("it takes seconds with the race detector")
	}
	for _, suffix := range []string{"csv", "csv.gz", "parquet"} {
		content := encodeRows(t, suffix, 0, rows, 1000)
		var gate storagetest.Gate
		bucket := &farbucket.Server{Intercept: func(_ *http.Request, _ string, from, to int64) bool {
			if size := int64(len(content)); from > size/2 && to < size && to-from > 256<<10 {
				gate.Await(5 * time.Second) // a reader that has just begun asks for only four parts
			}
			return false
		}}
		bucket.Put("rows/all."+suffix, content)
		store, base := serveBucket(t, bucket)
		base.Features = append(base.Features, batch.Feature{Name: "padding", DType: batch.String})
		base.SplitFiles = new(true) // no bytes go into finding where rows start
		for name, change := range bucketOrders {
			request := base
			change(&request)
			gate.Close(8)
			ids := readIDs(t, startOn(t, store, 1), request, rows)
			copies := float64(bucket.TakeTraffic().Bytes) / float64(len(content))
			if name == "in order" && !slices.IsSorted(ids) || !request.Shuffle && copies > 1.25 || !gate.HasOpened() {
				t.Errorf("%s, %s: %.2f copies were fetched, side by side: %t", suffix, name, copies, gate.HasOpened())
			}
		}
		if suffix != "csv" {
			continue
		}
		for _, tail := range []core.Tail{core.Keep, core.Pad} {
			request := base
			request.Tail = tail
			readIDs(t, startOn(t, store, 8), request, rows)
			if copies := float64(bucket.TakeTraffic().Bytes) / float64(len(content)); copies > 1.2 {
				t.Errorf("8 workers with tail=%v fetched %.2f copies", tail, copies)
			}
		}
	}
}

func TestTheFirstRowsOfASplitAreReadWithoutPrefetchingTheRest(t *testing.T) {
	bucket, split := &farbucket.Server{}, plan.Split{Lanes: make([][]unit.Unit, 1)}
	store, request := serveBucket(t, bucket)
	for i := range 50 {
		key := fmt.Sprintf("rows/part-%02d.csv", i)
		bucket.Put(key, encodeRows(t, "csv", i, 1, 9))
		listed, err := store.Stat(t.Context(), "s3://bucket/"+key)
		storagetest.Must(t, err)
		split.Lanes[0] = append(split.Lanes[0], unit.Listed(listed))
	}
	bucket.TakeTraffic()
	reader := scan.NewReader(store, request.scanConfig(), notice.Silent(), nil)
	chunks := splitread.Open(t.Context(), reader, splitread.Only(split), 0)
	first, err := chunks.Next()
	chunks.Close()
	if traffic := bucket.TakeTraffic(); len(first.Rows) != 1 || err != nil || traffic.Requests > 2 {
		t.Errorf("got %d rows with %+v, %v", len(first.Rows), traffic, err)
	}
}
