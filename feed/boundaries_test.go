package feed

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/tfrecord"
)

// writeLongRows writes one file of about so many bytes. Rows that can hold what looks like others do.
func writeLongRows(t *testing.T, data kind, bytes int) (request spec, values []any, size float64) {
	const rowBytes = 1000
	if !data.hasBoundaries {
		data.good = func(id int, random *rand.Rand) (string, any) {
			if data.format == "" {
				text := fmt.Sprint(id, strings.Repeat("\nrow,7", random.IntN(rowBytes/3)), "\n")
				return fmt.Sprintf("\"%s\",%d\n", text, id), text
			}
			payload := fmt.Sprint(id, strings.Repeat(string(tfrecord.Append(nil, nil)), random.IntN(rowBytes/8)))
			return string(tfrecord.Append(nil, []byte(payload))), payload
		}
	} else {
		bytes *= 10 // its rows have a tenth of that size
	}
	request, values = writeRows(t, data, uncompressed, bytes/rowBytes)
	info, err := os.Stat(request.Inputs[0][0] + "/part-00")
	if err != nil {
		t.Fatal(err)
	}
	request.BatchSize = len(values) / 400
	return request, values, float64(info.Size())
}

func bytesRead(services []*Service, request spec) (bytes float64) {
	for _, service := range services {
		bytes += service.stateOf(&request).measurements().StoredBytes
	}
	return bytes
}

func TestEightWorkersReadAFileTwiceAndThenOnce(t *testing.T) {
	t.Parallel()
	for _, data := range kinds[:3] {
		base, values, size := writeLongRows(t, data, 12<<20)
		for name, change := range map[string]func(*spec){
			"in order":              func(*spec) {},
			"unordered":             func(s *spec) { s.Ordered = false },
			"shuffled":              func(s *spec) { s.Shuffle = true },
			"in lock-step":          func(s *spec) { s.Tail = core.Pad },
			"shuffled in lock-step": func(s *spec) { s.Shuffle, s.Tail, s.MaxBadRows = true, core.Pad, 1 },
		} {
			if testing.Short() && name != "shuffled" {
				continue
			}
			request, services, before := base, startServices(t, 8), 0.0
			change(&request)
			for _, most := range []float64{2.2, 1.2} {
				got := realValues(slices.Concat(iterateTogether(t, services, request)...))
				read := bytesRead(services, request) - before
				before += read
				if !isPermutation(got, values) || read > most*size {
					t.Errorf("%s, %s: %d rows of %d, from %.2f times the file",
						data.name, name, len(got), len(values), read/size)
				}
			}
		}
		job := startJob(t, 8, defaultSizes)
		rows := echoTogether(t, job, base, t.TempDir(), "error", func() int { return math.MaxInt })
		if read := bytesRead(job.services, base); rows != len(values) || read > 2.2*size {
			t.Errorf("%s: %d results of %d, from %.2f times the file", data.name, rows, len(values), read/size)
		}
	}
}

func isPermutation(some, others []any) bool {
	counts := map[any]int{}
	for _, value := range some {
		counts[value]++
	}
	return len(some) == len(others) && !slices.ContainsFunc(others, func(value any) bool { return counts[value] != 1 })
}

func TestOneWorkerInOrderNeedsNoPrescanEvenToResume(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("only a large file is cut for one worker")
	}
	request, values, size := writeLongRows(t, kinds[0], 72<<20)
	request.BatchSize = 1000
	first, steps := startServices(t, 1), len(values)*9/10/request.BatchSize
	loop := connect(first[0], testKey, wire.Iterate, request)
	for range steps {
		if _, _, err := loop.next(); err != nil {
			t.Fatal(err)
		}
	}
	asking := request
	asking.Position = positionRequest{Saves: true, Steps: &steps}
	state, err := ask(first[0], testKey, wire.Position, asking)
	if _, failure := loop.rest(); err != nil || failure != nil || bytesRead(first, request) > 1.01*size {
		t.Fatalf("%.2f times the file was read: %v, %v", bytesRead(first, request)/size, err, failure)
	}

	// The anchors of another framing are not used, and a position of version 1 has none.
	withoutAnchors := strings.Replace(state, `"framing":"`, `"framing":"other`, 1)
	for loaded, most := range map[string]float64{state: 0.25, withoutAnchors: 1.15} {
		second := startServices(t, 1)
		asking.Position = positionRequest{Loads: json.RawMessage(loaded)}
		if _, err := ask(second[0], testKey, wire.Position, asking); err != nil {
			t.Fatal(err)
		}
		rest, err := iterate(second[0], request)
		read := bytesRead(second, request) / size
		if err != nil || !slices.Equal(realValues(rest), values[steps*request.BatchSize:]) || read > most {
			t.Errorf("%d rows, from %.2f times the file: %v", len(realValues(rest)), read, err)
		}
	}
}

func TestAFileThatIsCutResumesOnOtherWorkers(t *testing.T) {
	t.Parallel()
	request, values, _ := writeLongRows(t, kinds[0], 9<<20)
	request.Tail = core.Pad
	for _, request.Shuffle = range []bool{false, true} {
		first, steps := startServices(t, 3), 50
		var loops []*consumer
		for _, service := range first {
			loops = append(loops, connect(service, testKey, wire.Iterate, request))
		}
		var trained [][][]any
		for range steps {
			for _, loop := range loops {
				tensors, _, err := loop.next()
				if err != nil {
					t.Fatal(err)
				}
				trained = append(trained, tensors)
			}
		}
		asking := request
		asking.Position = positionRequest{Saves: true, Steps: &steps}
		state, err := ask(first[0], testKey, wire.Position, asking)
		for _, loop := range loops {
			loop.close()
		}
		if err != nil || !strings.Contains(state, `"portioned"`) {
			t.Fatalf("got %s and %v", state, err)
		}
		for workers, tail := range map[int]core.Tail{2: core.Pad, 5: core.Keep} {
			second, resumed := startServices(t, workers), request
			resumed.Tail, asking.Position = tail, positionRequest{Loads: json.RawMessage(state)}
			for _, service := range second {
				if _, err := ask(service, testKey, wire.Position, asking); err != nil {
					t.Fatal(err)
				}
			}
			got := realValues(slices.Concat(append(iterateTogether(t, second, resumed), trained)...))
			if !isPermutation(got, values) {
				t.Errorf("shuffle=%v, %d workers: %d rows of %d", request.Shuffle, workers, len(got), len(values))
			}
		}
	}
}
