package feed

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

func wordsOf(id int64) string { return fmt.Sprintf("row\n%d,%s", id, strings.Repeat("x", int(id%200))) }

// writeParts writes files whose rows are numbered on from 0, and compresses every other one.
func writeParts(t *testing.T, rowCounts ...int) spec {
	t.Helper()
	folder, id := t.TempDir(), int64(0)
	for part, rows := range rowCounts {
		content := []byte("id,text\n")
		for range rows {
			content, id = fmt.Appendf(content, "%d,\"%s\"\n", id, wordsOf(id)), id+1
		}
		if part%2 == 1 {
			var zipped bytes.Buffer
			writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
			_, _ = writer.Write(content)
			_ = writer.Close()
			content = zipped.Bytes()
		}
		writeFile(t, folder, fmt.Sprintf("part-%02d", part), content)
	}
	return spec{
		Inputs:    [][]string{{folder}},
		Features:  []batch.Feature{{Name: "id", DType: batch.Int64}, {Name: "text", DType: batch.String}},
		BatchSize: 100, Replicas: 1, Epochs: 1, Ordered: true, Shard: true, Tail: core.Keep, Weighted: true,
	}
}

func writeFile(t *testing.T, folder, name string, content []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// realIDs also checks that each row, filler or not, is whole.
func realIDs(t *testing.T, batches [][][]any) (ids []int64) {
	t.Helper()
	for _, tensors := range batches {
		for row, id := range tensors[0] {
			if tensors[1][row] != wordsOf(id.(int64)) {
				t.Fatalf("row %d has the text %q", id, tensors[1][row])
			}
			if tensors[2][row] == 1.0 {
				ids = append(ids, id.(int64))
			}
		}
	}
	return ids
}

func mustIterate(t *testing.T, service *Service, request spec) []int64 {
	t.Helper()
	batches, err := iterate(service, request)
	if err != nil {
		t.Fatal(err)
	}
	return realIDs(t, batches)
}

func isCounting(ids []int64, rows, times int) bool {
	for i, id := range ids {
		if id != int64(i/times) {
			return false
		}
	}
	return len(ids) == rows*times
}

func TestRowsComeInFileOrderWhateverTheThreads(t *testing.T) {
	t.Parallel()
	request, service := writeParts(t, 9000, 0, 1, 12000, 7), startServices(t, 1)[0]
	for _, request.Threads = range []int{1, 7} {
		if ids := mustIterate(t, service, request); !isCounting(ids, 21008, 1) {
			t.Errorf("%d threads gave %d rows, or the wrong ones", request.Threads, len(ids))
		}
	}
	if answer, err := ask(service, testKey, wire.Count, request); answer != "21008" {
		t.Errorf("counted %s, %v", answer, err)
	}
}

func TestShufflingFollowsTheSeedAndTheEpoch(t *testing.T) {
	t.Parallel()
	request, service := writeParts(t, 6000, 6000, 6000), startServices(t, 1)[0]
	request.Shuffle, request.Seed, request.ShuffleBytes, request.Object = true, new(uint64(5)), 2<<20, "first"
	first, second := mustIterate(t, service, request), mustIterate(t, service, request)
	request.Object, request.StartEpoch, request.Threads = "resumed", 1, 5
	if resumed := mustIterate(t, service, request); !slices.Equal(resumed, second) || slices.Equal(first, second) {
		t.Error("an epoch's order must follow from the seed and its number, and from nothing else")
	}
	if spread := slices.Max(first[:100]) - slices.Min(first[:100]); spread < 6000 {
		t.Errorf("the first batch spans only %d rows", spread)
	}
	slices.Sort(first)
	if !isCounting(first, 18000, 1) {
		t.Error("rows were lost or repeated")
	}
}

func TestALockStepPeerThatLeavesEarlyIsAnError(t *testing.T) {
	t.Parallel()
	request, services := writeParts(t, 20000), startServices(t, 2)
	request.Tail = core.Pad
	quitter := connect(services[0], testKey, wire.Iterate, request)
	for range 2 { // one batch would be a peek
		if _, _, err := quitter.next(); err != nil {
			t.Fatal(err)
		}
	}
	quitter.close()
	if _, err := iterate(services[1], request); err == nil || !strings.Contains(err.Error(), "worker:0 left the feed") {
		t.Errorf("got %v", err)
	}
}

func TestARowLongerThanABlock(t *testing.T) {
	t.Parallel()
	request, long := writeParts(t), strings.Repeat("long\n", defaultSizes.block)
	writeFile(t, request.Inputs[0][0], "part", []byte("id,text\n1,\""+long+"\"\n2,short\n"))
	batches, err := iterate(startServices(t, 1)[0], request)
	if err != nil || len(batches) != 1 || !slices.Equal(batches[0][1], []any{long, "short"}) {
		t.Errorf("got %d batches, %v", len(batches), err)
	}
}

func TestFailuresComeAfterTheGoodBatchesAndSayWhere(t *testing.T) {
	t.Parallel()
	good := "id,text\n" + strings.Repeat("1,a\n", 250)
	for _, test := range []struct {
		content, want string
		batches       int
	}{
		{good + "x,a\n" + good, `data error: FILE, line 252: feature "id", column 0 ("id"): "x" is not an integer`, 2},
		{good + "1,\"a\n", "data error: FILE, line 252: a quote opens here and never closes", 2},
		{good + "x,a\n1,\"a\n", `data error: FILE, line 252: feature "id"`, 2},
		{"id,word\n1,a\n", `data error: FILE: feature "text": the first row names no column "text"`, 0},
		{"\x1f\x8b\x08\x00\x00", "data error: FILE, byte 0: the", 0},
		{"PAR1\x15\x04", "data error: FILE: this Parquet file does not end in a footer", 0},
		{"\x05\x00\x00\x00\x00\x00\x00\x00bad!", "data error: FILE: this is neither text", 0},
	} {
		request := writeParts(t)
		writeFile(t, request.Inputs[0][0], "part", []byte(test.content))
		batches, err := iterate(startServices(t, 1)[0], request)
		if want := strings.Replace(test.want, "FILE", request.Inputs[0][0]+"/part", 1); err == nil ||
			!strings.HasPrefix(err.Error(), want) || len(batches) != test.batches {
			t.Errorf("after %d batches got %v, want %s", len(batches), err, want)
		}
	}
}

func TestPartsMustAgreeWhereColumnsGoByIndex(t *testing.T) {
	t.Parallel()
	for want, parts := range map[string][]string{
		`column 0 is "`:           {"x,y\n1,100\n", "y,x\n200,2\n"},
		"columns and the other":   {"1,100\n", "0,2,200\n"},
		"seems to start with a h": {"1,a\n2,b\n", "?,c\n4,d\n"},
		"<nil>":                   {"x,y\n1,2\n", "", "X;z\n3;4\n"},
	} {
		request := writeParts(t)
		request.Features = []batch.Feature{{Name: "x", DType: batch.Float32, Columns: []batch.Source{{Index: 0}}}}
		for i, content := range parts {
			writeFile(t, request.Inputs[0][0], fmt.Sprint(i), []byte(content))
		}
		if _, err := iterate(startServices(t, 1)[0], request); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFeedsAreSharedWhateverTheOrderOfTheirFeatures(t *testing.T) {
	t.Parallel()
	request, services := writeParts(t, 10, 10), startServices(t, 2)
	mustIterate(t, services[0], request)
	request.Features = []batch.Feature{request.Features[1], request.Features[0]}
	if again, err := iterate(services[1], request); len(again) > 0 || err != nil {
		t.Errorf("the rows came twice: %v", err)
	}
}

func TestAnEndlessFeedWithoutRowsIsAnError(t *testing.T) {
	t.Parallel()
	request := writeParts(t, 0, 0)
	request.Epochs = 0
	for _, request.Tail = range []core.Tail{core.Keep, core.Pad, core.Drop} {
		if _, err := iterate(startServices(t, 1)[0], request); err == nil ||
			!strings.Contains(err.Error(), "wait for ever") {
			t.Errorf("%s: got %v", request.Tail, err)
		}
	}
}

func TestAWrongKeyGetsNoData(t *testing.T) {
	t.Parallel()
	if answer, err := ask(startServices(t, 1)[0], "another key", wire.Count, writeParts(t, 5)); err == nil ||
		!strings.Contains(answer, "refused") {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestAKeyIsAllThatAServiceNeeds(t *testing.T) {
	t.Parallel()
	service, err := Listen(Config{Key: testKey})
	if err != nil {
		t.Fatal(err)
	}
	serve(t, service)
	request := writeParts(t, 300, 200)
	if ids := mustIterate(t, service, request); !isCounting(ids, 500, 1) {
		t.Errorf("got %d rows, or the wrong ones", len(ids))
	}
	if _, err := ask(service, testKey, wire.Files, spec{}); err != nil {
		t.Errorf("TensorFlow's file system plugin is refused: %v", err)
	}
	request.Object = "consumed"
	payload, _ := json.Marshal(request)
	batches := 0
	err = service.Consume(t.Context(), payload, func() bool {
		batches++
		return true
	})
	if err != nil || batches != 5 {
		t.Errorf("Consume took %d batches: %v", batches, err)
	}
}
