package feed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// An echo writes each row back as its own result.
type echo struct{ results, rows *consumer }

func openEcho(service *Service, request spec, output, mode string) (*echo, error) {
	opening := request
	opening.Output = results.Output{Path: output, Format: "jsonl", Mode: mode}
	writer := connect(service, testKey, wire.Results, opening)
	if _, _, err := writer.next(); err != nil {
		writer.close()
		return nil, err
	}
	columns, _ := json.Marshal(request.Features)
	err := wire.Write(writer.conn, wire.Frame{Kind: wire.Columns, Payload: columns})
	return &echo{writer, connect(service, testKey, wire.Iterate, request)}, err
}

func (e *echo) send(kind wire.Kind, payload []byte) error {
	_ = wire.Write(e.results.conn, wire.Frame{Kind: kind, Payload: payload})
	_, _, err := e.results.next()
	return err
}

// run answers so many batches, and closes the results if the feed ends before that.
func (e *echo) run(batches int) (rows int, _ error) {
	for range batches {
		tensors, _, err := e.rows.next()
		if err != nil {
			return rows, err
		} else if tensors == nil {
			return rows, e.send(wire.Close, nil)
		}
		if err := e.send(wire.Rows, e.rows.last); err != nil {
			return rows, err
		}
		rows += batch.Rows(e.rows.last)
	}
	return rows, nil
}

// die returns once the service has let go of the task's pieces.
func (e *echo) die() {
	e.rows.close()
	_ = e.send(wire.Abandon, nil)
	e.results.close()
}

func echoTogether(t *testing.T, job testJob, request spec, output, mode string, batches func() int) (rows int) {
	t.Helper()
	counts := make([]int, len(job.services))
	var workers sync.WaitGroup
	for i, service := range job.services {
		limit := batches()
		workers.Go(func() {
			task, err := openEcho(service, request, output, mode)
			if err == nil {
				counts[i], err = task.run(limit)
				task.die()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	for _, count := range counts {
		rows += count
	}
	return rows
}

func toTheEnd() int { return math.MaxInt }

func linesOf(t *testing.T, pattern string) (lines []string) {
	t.Helper()
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines = slices.AppendSeq(lines, strings.Lines(string(content)))
	}
	return lines
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

// plainLines is what an ordinary feed makes of the files.
func plainLines(t *testing.T, request spec) []string {
	t.Helper()
	request.Watch, request.Ledger, request.SplitFiles = false, "", nil
	rows := connect(startServices(t, 1)[0], testKey, wire.Iterate, request)
	defer rows.close()
	var text []byte
	for {
		tensors, _, err := rows.next()
		if err != nil {
			t.Fatal(err)
		} else if tensors == nil {
			return slices.Collect(strings.Lines(string(text)))
		}
		text = batch.AppendJSON(text, request.Features, rows.last)
	}
}

func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *rand.Rand, spec, []any, int)) {
	if testing.Short() {
		seeds /= 5
	}
	for seed := range seeds {
		data := kinds[seed%uint64(len(kinds))]
		t.Run(fmt.Sprint(seed, " ", data.name), func(t *testing.T) {
			random, folder := rand.New(rand.NewPCG(seed, 1)), t.TempDir()
			values, bad := writeKind(t, folder, data, random)
			test(t, random, spec{
				Object: "shared", Inputs: [][]string{{folder}}, Features: data.features,
				Options: scan.Options{Format: data.format, MaxBadRows: bad},
				Shard:   true, BatchSize: 10 + random.IntN(300), Replicas: 1, Epochs: 1, Threads: 1 + random.IntN(4),
				Tail:    core.Keep,
				Ordered: true, SplitFiles: pick(random, nil, new(data.hasBoundaries)),
			}, values, bad)
		})
	}
}

func randomJob(t *testing.T, random *rand.Rand) testJob {
	return startJob(t, 1+random.IntN(4), sizes{block: pick(random, 1, 1<<13, 1<<19), ring: pick(random, 1, 1<<26)})
}

func TestResultsLineUpWithTheInputWhoeverDies(t *testing.T) {
	t.Parallel()
	eachSeed(t, 60, func(t *testing.T, random *rand.Rand, request spec, _ []any, bad int) {
		output, want := filepath.Join(t.TempDir(), "out"), plainLines(t, request)
		for range random.IntN(3) {
			echoTogether(t, randomJob(t, random), request, output, results.Resume, func() int { return random.IntN(8) })
		}
		stored := len(linesOf(t, output+"/part-*"))
		if exists(output, "_SUCCESS") && stored < len(want) {
			t.Errorf("_SUCCESS is there with %d of %d rows", stored, len(want))
		}
		rows := echoTogether(t, randomJob(t, random), request, output, results.Resume, toTheEnd)
		if rows != len(want)-stored {
			t.Errorf("%d rows were read, with %d of %d stored", rows, stored, len(want))
		}
		if got := linesOf(t, output+"/part-*"); !slices.Equal(got, want) || !exists(output, "_SUCCESS") {
			t.Errorf("the parts have %d rows and the input %d, or another order; _SUCCESS: %v",
				len(got), len(want), exists(output, "_SUCCESS"))
		}
		for _, line := range linesOf(t, output+"/_skipped-*") {
			var skipped results.Skipped
			if err := json.Unmarshal([]byte(line), &skipped); err != nil ||
				(skipped.Line == nil) == (skipped.Byte == nil) {
				t.Errorf("%s: %v", line, err)
			}
			bad -= skipped.Rows
		}
		if bad != 0 {
			t.Errorf("%d bad rows are not listed", bad)
		}
	})
}

func TestARestartedTaskTakesWhatItLeft(t *testing.T) {
	t.Parallel()
	request, _ := writeRows(t, kinds[1], []string{"gzip"}, 3000)
	output, job := filepath.Join(t.TempDir(), "out"), startJob(t, 2, defaultSizes)
	first, err := openEcho(job.services[0], request, output, results.Refuse)
	if err == nil {
		_, err = first.run(12)
	}
	peer, peerErr := openEcho(job.services[1], request, output, results.Refuse)
	if peerErr == nil {
		_, peerErr = peer.run(toTheEnd())
	}
	peer.die()
	if errors.Join(err, peerErr) != nil || exists(output, "_SUCCESS") {
		t.Fatalf("%v, %v, or _SUCCESS came early", err, peerErr)
	}
	first.die()
	job.coordinator.Restart(0)
	job.services = job.services[:1]
	rows := echoTogether(t, job, request, output, results.Refuse, toTheEnd)
	if rows == 0 || rows > 3000/2 || !slices.Equal(linesOf(t, output+"/part-*"), plainLines(t, request)) ||
		!exists(output, "_SUCCESS") {
		t.Errorf("after the restart it read %d rows, and the output has %d", rows, len(linesOf(t, output+"/part-*")))
	}
}

func TestAMiscountTakesBackThePartsThatAreInDoubt(t *testing.T) {
	t.Parallel()
	request, _ := writeRows(t, kinds[1], uncompressed, slices.Repeat([]int{50}, 6)...)
	for _, request.Ledger = range []string{"", t.TempDir()} {
		output := filepath.Join(t.TempDir(), "out")
		task, err := openEcho(startServices(t, 1)[0], request, output, results.Refuse)
		if err == nil {
			_, err = task.run(2)
		}
		if _, _, lost := task.rows.next(); errors.Join(err, lost) != nil {
			t.Fatal(err, lost)
		}
		_, err = task.run(toTheEnd())
		task.die()
		if !strings.Contains(fmt.Sprint(err), "too few results: 250 for the 300 rows") ||
			len(linesOf(t, output+"/part-*")) != 100 {
			t.Errorf("got %v and %d rows", err, len(linesOf(t, output+"/part-*")))
		}
		if aside := len(linesOf(t, output+"/_doubtful-*")); (aside == 150) != (request.Ledger != "") {
			t.Errorf("%d rows were set aside", aside)
		}
		rows := echoTogether(t, startJob(t, 1, defaultSizes), request, output, results.Resume, toTheEnd)
		if rows != 200 || !slices.Equal(linesOf(t, output+"/part-*"), plainLines(t, request)) {
			t.Errorf("resuming read %d rows", rows)
		}
	}
}

func TestALargePartAppearsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	folder, output := t.TempDir(), filepath.Join(t.TempDir(), "out")
	writeFile(t, folder, "a", bytes.Repeat([]byte(strings.Repeat("x", 9999)+",1\n"), 1000))
	request := spec{
		Object: "o", Inputs: [][]string{{folder}},
		Features:  []batch.Feature{{Name: "x", DType: batch.String, Columns: []batch.Source{{}}}},
		BatchSize: 100, Replicas: 1, Epochs: 1, Tail: core.Keep,
	}
	request.Header = new(false)
	task, err := openEcho(startServices(t, 1)[0], request, output, results.Refuse)
	if err == nil {
		_, err = task.run(9)
	}
	drafts, _ := filepath.Glob(output + "/.part-*")
	task.die()
	if left, _ := filepath.Glob(output + "/*part-*"); err != nil || len(drafts) != 1 || len(left) > 0 {
		t.Errorf("%v; the drafts were %v, and %v is left", err, drafts, left)
	}
	echoTogether(t, startJob(t, 1, defaultSizes), request, output, results.Resume, toTheEnd)
	if !slices.Equal(linesOf(t, output+"/part-*"), plainLines(t, request)) {
		t.Error("the part is not the input")
	}
}

func TestAStopLeavesResultsToBeResumed(t *testing.T) {
	t.Parallel()
	request, _ := writeRows(t, kinds[1], uncompressed, slices.Repeat([]int{500}, 40)...)
	output, job := filepath.Join(t.TempDir(), "out"), startJob(t, 1, sizes{defaultSizes.block, 1})
	task, err := openEcho(job.services[0], request, output, results.Refuse)
	if err != nil {
		t.Fatal(err)
	}
	job.stop()
	rows, err := task.run(toTheEnd())
	task.die()
	if err != nil || rows == 20000 || exists(output, "_SUCCESS") ||
		job.partCounts.All()[0].MissingParts != 40-rows/500 {
		t.Fatalf("%d rows, %v", rows, err)
	}
	more := echoTogether(t, startJob(t, 2, defaultSizes), request, output, results.Resume, toTheEnd)
	if rows+more != 20000 || !exists(output, "_SUCCESS") {
		t.Errorf("%d and %d rows", rows, more)
	}
}
