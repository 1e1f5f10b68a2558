package pass_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/summary"
	"github.com/treadle-ml/treadle/internal/shard/pass"
	"github.com/treadle-ml/treadle/internal/storage"
)

const files = 12

// A job has some CSV files, and a master that can be replaced.
type job struct {
	t             *testing.T
	store         *storage.Store
	data, staging string
	maxBadRows    int
	// given counts the files that have been handed out.
	given atomic.Int64

	mu     sync.Mutex
	board  *pass.Board
	master context.Context
	kill   context.CancelFunc
}

// newJob ends each file with the same text.
func newJob(t *testing.T, ending string) *job {
	j := &job{t: t, store: feedhost.NewEnvironmentStore(), data: t.TempDir(), staging: t.TempDir()}
	random := rand.New(rand.NewPCG(1, 2))
	for file := range files {
		text := "x,word\n"
		for range 100 {
			text += fmt.Sprintf("%g,w%d\n", random.NormFloat64()*1e9, random.IntN(500))
		}
		path := filepath.Join(j.data, fmt.Sprint(file, ".csv"))
		if err := os.WriteFile(path, []byte(text+ending), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	j.kill = func() {}
	j.replaceMaster()
	return j
}

func (j *job) replaceMaster() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.kill()
	j.board = pass.NewBoard(j.store, j.staging)
	j.master, j.kill = context.WithCancel(j.t.Context())
}

// source is like the control channel: it sends JSON, and repeats a call whose master has died.
func (j *job) source(ctx context.Context, request pass.Request) (pass.Response, error) {
	for {
		j.mu.Lock()
		board, master := j.board, j.master
		j.mu.Unlock()
		call, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(master, cancel)
		response, err := board.Answer(call, throughJSON(request))
		stop()
		cancel()
		if ctx.Err() != nil {
			return pass.Response{}, ctx.Err()
		} else if master.Err() == nil {
			j.given.Add(int64(len(response.Units)))
			return throughJSON(response), err
		}
	}
}

func throughJSON[T any](sent T) (received T) {
	encoded, _ := json.Marshal(sent)
	_ = json.Unmarshal(encoded, &received)
	return received
}

func (j *job) reader(threads int) *summary.Reader {
	config := scan.Config{
		Inputs: [][]string{{j.data}}, Options: scan.Options{MaxBadRows: j.maxBadRows}, BlockBytes: 1 << 10,
		Features: []batch.Feature{{Name: "x", DType: batch.Float64}, {Name: "word", DType: batch.String}},
	}
	settings := summary.Settings{Threads: threads, MaxTokens: 200, CounterBytes: 4 << 10}
	reader, err := summary.NewReader(j.store, config, notice.NewLimiter(func(string) {}), settings)
	if err != nil {
		j.t.Fatal(err)
	}
	return reader
}

func (j *job) alone() string {
	var answer bytes.Buffer
	if err := j.reader(1).Summarize(j.t.Context(), &answer); err != nil {
		j.t.Fatal(err)
	}
	return answer.String()
}

func (j *job) ask(ctx context.Context, source pass.Source, threads int) (string, error) {
	var answer bytes.Buffer
	err := pass.Share(ctx, source, "name", j.reader(threads), &answer)
	return answer.String(), err
}

func (j *job) expect(want string, source pass.Source, threads int) {
	if got, err := j.ask(j.t.Context(), source, threads); got != want || err != nil {
		j.t.Errorf("got %.300q (%v), want %.300q", got, err, want)
	}
}

// inTurns runs members that each get a split before any gets a second.
func (j *job) inTurns(members int, run func(source pass.Source, threads int)) {
	var begun, ended sync.WaitGroup
	begun.Add(members)
	for member := range members {
		hasBegun := sync.OnceFunc(begun.Done)
		ended.Go(func() {
			run(func(ctx context.Context, request pass.Request) (pass.Response, error) {
				response, err := j.source(ctx, request)
				if request.Call == pass.Take {
					hasBegun()
					begun.Wait()
				}
				return response, err
			}, member+1)
		})
	}
	ended.Wait()
}

func TestMembersShareOneReadingAndLateOnesNeedNone(t *testing.T) {
	j := newJob(t, "")
	want := j.alone()
	j.inTurns(4, func(source pass.Source, threads int) { j.expect(want, source, threads) })
	if parts, _ := filepath.Glob(filepath.Join(j.staging, "*", "parts-*")); len(parts) > 0 {
		t.Errorf("%v is left", parts)
	}
	if err := os.Remove(filepath.Join(j.data, "0.csv")); err != nil {
		t.Fatal(err)
	}
	j.expect(want, j.source, 1)
	j.replaceMaster()
	j.expect(want, j.source, 1)
	if given := j.given.Load(); given != files {
		t.Errorf("%d files were read, of %d", given, files)
	}
}

// Each fault strikes one member at each kind of call, while another attends and waits for its turn.
func TestFaultsChangeNothing(t *testing.T) {
	for _, fault := range []string{"killed before", "killed after", "new master", "repeated", "dropped"} {
		for call := pass.Open; call <= pass.Finish; call++ {
			t.Run(fmt.Sprint(fault, " ", call), func(t *testing.T) { testFault(newJob(t, ""), fault, call) })
		}
	}
}

func testFault(j *job, fault string, at pass.Call) {
	want, opened, struck := j.alone(), make(chan struct{}), make(chan struct{})
	noteOpened := sync.OnceFunc(func() { close(opened) })
	var peer sync.WaitGroup
	defer peer.Wait()
	peer.Go(func() {
		j.expect(want, func(ctx context.Context, request pass.Request) (pass.Response, error) {
			if request.Call == pass.Await {
				noteOpened()
				<-struck
			}
			return j.source(ctx, request)
		}, 2)
	})
	<-opened

	alive, kill := context.WithCancel(j.t.Context())
	defer kill()
	var hasStruck atomic.Bool
	got, err := j.ask(alive, func(ctx context.Context, request pass.Request) (pass.Response, error) {
		if request.Call != at || at == pass.Take && request.Number < 3 || hasStruck.Swap(true) {
			return j.source(ctx, request)
		}
		defer close(struck)
		switch fault {
		case "killed before":
			kill()
			return pass.Response{}, alive.Err()
		case "killed after":
			defer kill()
		case "new master":
			j.replaceMaster()
		case "repeated":
			_, _ = j.source(ctx, request)
		case "dropped": // its connection has broken, and so it has attended again
			broken, cancel := context.WithCancel(ctx)
			cancel()
			_, _ = j.source(broken, pass.Request{Call: pass.Attend, Pass: request.Pass, Member: request.Member})
		}
		return j.source(ctx, request)
	}, 2)
	if alive.Err() == nil && (got != want || err != nil) {
		j.t.Errorf("got %.300q (%v)", got, err)
	}
}

func TestAllMembersShareTheBudgetOfBadRows(t *testing.T) {
	j := newJob(t, "bad,row\n")
	j.maxBadRows = files - 1
	j.inTurns(3, func(source pass.Source, threads int) {
		_, err := j.ask(t.Context(), source, threads)
		if !scan.IsDataError(err) || !strings.Contains(err.Error(), "more bad rows than max_bad_rows=11") {
			t.Errorf("got %v", err)
		}
	})
	j.maxBadRows = files
	j.inTurns(3, func(source pass.Source, threads int) { j.expect(j.alone(), source, threads) })
}

func TestAMemberReadsAloneWhatTheMasterCannotList(t *testing.T) {
	j := newJob(t, "")
	j.expect(j.alone(), func(ctx context.Context, request pass.Request) (pass.Response, error) {
		request.Inputs = [][]string{{filepath.Join(j.data, "on another node")}}
		return j.source(ctx, request)
	}, 1)
}
