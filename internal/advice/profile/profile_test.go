package profile

import (
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func changed(change func(*history.Run)) worker {
	return healthy.but(func(w *worker) { w.change = change })
}

func peaking(megabytes int64) worker { return healthy.but(func(w *worker) { w.peakMB = megabytes }) }

func failing(megabytes int64, code int, cause string) worker {
	w := changed(func(r *history.Run) { r.Result, r.Cause, r.Exit.Code = history.Failed, cause, code })
	w.peakMB = megabytes
	return w
}

func starved(wait float64, recommendation string, width int) worker {
	w := changed(func(r *history.Run) {
		r.Usage.FeedBottleneck, r.Usage.FeedRecommendation, r.Usage.FeedWidth = "reading", recommendation, width
	})
	w.wait, w.peakMB = wait, 1000
	return w
}

func TestMemory(t *testing.T) {
	checking, fine := nodesOf(4, sized(64, 8, 0)), nodesOf(4, sized(64, 8, 0))
	fine.virtual.isOff, fine.stepMB = true, 256
	sprawling := func(virtualMB int64) worker {
		return changed(func(r *history.Run) { r.Usage.PeakVirtualMB = virtualMB })
	}
	running := jobOf(sized(16, 1, 0), healthy)
	running.State = history.Running
	rounded := jobOf(usual, peaking(200))
	rounded.Types[0].Resources.MemoryMB = 512
	runCases(t, map[string]testCase{
		"about right": {job: jobOf(usual, healthy, healthy), says: "No change of settings"},
		"far too much": {
			job:  jobOf(sized(16, 1, 0), healthy, peaking(1700)),
			want: "too_much_memory tony.worker.memory=3g",
			says: "1.7 GB of 16 GB",
		},
		"the cluster's own step": {
			jobOf(sized(16, 1, 0), healthy), fine, "too_much_memory tony.worker.memory=1792m", "",
		},
		"little to gain":     {job: jobOf(sized(16, 1, 0), peaking(11<<10))},
		"rounded up by YARN": {job: rounded, says: "rounded up from 512 MB"},
		"near the limit":     {job: jobOf(usual, peaking(1950)), want: "too_little_memory tony.worker.memory=3g"},
		"killed": {
			job:  jobOf(usual, failing(300, 143, "was killed for exceeding its physical memory limit")),
			want: "too_little_memory tony.worker.memory=4g",
		},
		"killed for address space": {
			job:  jobOf(usual, failing(300, 143, "its virtual memory limit")),
			want: "too_little_memory",
			says: "vmem-check-enabled",
		},
		"SIGKILL when nearly full": {
			job: jobOf(usual, failing(1500, 137, "")), want: "too_little_memory tony.worker.memory=4g",
		},
		"SIGKILL when nearly empty": {job: jobOf(sized(16, 1, 0), failing(200, 137, ""))},
		"died early": {
			job: jobOf(sized(16, 1, 0), failing(200, 1, "")), says: "Nothing is advised to shrink",
		},
		"still running": {job: running, says: "state is running"},
		"no samples": {
			job: jobOf(sized(16, 1, 0), changed(func(r *history.Run) { r.Points = nil })), says: "No task has a sample",
		},
		"address space is checked": {
			jobOf(sized(16, 1, 0), sprawling(9000)), checking, "too_much_memory tony.worker.memory=5g", "address space",
		},
		"or may be": {
			jobOf(sized(16, 1, 0), sprawling(9000)), nil, "too_much_memory tony.worker.memory=5g", "2 GB would do",
		},
		"or is turned off": {
			jobOf(sized(16, 1, 0), sprawling(9000)), fine, "too_much_memory tony.worker.memory=1792m", "",
		},
		"or evidently is not": {
			jobOf(sized(16, 1, 0), sprawling(90000)), checking, "too_much_memory tony.worker.memory=2g", "",
		},
		"a feed that keeps up will take more": {
			job:  jobOf(sized(16, 1, 0), starved(0.5, "script", 1).but(func(w *worker) { w.peakMB = 800 })),
			want: "input_wait too_much_memory tony.worker.memory=2g",
		},
	})
}

func TestInputWait(t *testing.T) {
	atItsMost := jobOf(usual, starved(0.9, "open_files", 60))
	atItsMost.Settings = map[string]string{"treadle.feed.open-files": "64"}
	heldBack := jobOf(usual, starved(0.7, "open_files", 2))
	heldBack.Settings = map[string]string{"treadle.feed.open-files": "2"}
	slowToStart := func(watches bool) *history.Summary {
		return jobOf(usual, changed(func(r *history.Run) {
			r.Usage.FirstBatchSeconds, r.Usage.FirstWaitSeconds, r.Usage.Watches = 50, 48, watches
			r.Usage.FeedBottleneck, r.Usage.FeedRecommendation, r.Usage.FeedWidth = "reading", "open_files", 16
		}))
	}
	runCases(t, map[string]testCase{
		"small files": {
			job:  jobOf(usual, starved(0.7, "open_files", 2)),
			want: "input_wait treadle.feed.open-files=16",
			says: "70% of the time",
		},
		"nothing but waiting": {
			job: jobOf(usual, starved(1, "open_files", 2)), want: "input_wait treadle.feed.open-files=64",
		},
		"held back by the setting": {job: heldBack, want: "input_wait treadle.feed.open-files=0", says: "as it needs"},
		"no more to open":          {job: atItsMost, want: "input_wait"},
		"decoding":                 {job: jobOf(usual, starved(0.5, "cores", 2)), want: "input_wait tony.worker.vcores=5"},
		"held to a node": {
			jobOf(usual, starved(0.9, "cores", 2)), nodesOf(2, sized(8, 4, 0)), "input_wait tony.worker.vcores=4",
			"no room",
		},
		"only the script": {
			job: jobOf(usual, starved(0.5, "script", 1)), want: "input_wait", says: "no setting overrides",
		},
		"only the data": {
			job: jobOf(usual, starved(0.5, "elsewhere", 2)), want: "input_wait", says: "No setting of the feed",
		},
		"no stage": {
			job: jobOf(usual, healthy.but(func(w *worker) { w.wait = 0.5 })), want: "input_wait", says: "other workers",
		},
		"a slight wait": {job: jobOf(usual, starved(0.1, "open_files", 2))},
		"a short job":   {job: jobOf(usual, starved(0.9, "cores", 2).but(func(w *worker) { w.seconds = 4 }))},
		"the first batch": {
			job: slowToStart(false), want: "input_wait treadle.feed.open-files=64", says: "48s for first batches",
		},
		"a watch's first": {job: slowToStart(true)},
		"no feed": {
			job: jobOf(usual, healthy.but(func(w *worker) { w.rows = 0 })), says: "Input wait is not measured",
		},
	})
}

func TestStragglers(t *testing.T) {
	atRate := func(rows float64) worker { return healthy.but(func(w *worker) { w.rows = rows }) }
	unfed := func(seconds float64) worker { return worker{seconds: seconds, peakMB: 1400} }
	onGPU := func(use float64) worker { return healthy.but(func(w *worker) { w.gpu = use }) }
	waiting := healthy.but(func(w *worker) { w.cores = 0.3 })
	heldUp := changed(func(r *history.Run) { r.Usage.PeerWaitSeconds = 0.7 * healthy.seconds })
	hiccup := changed(func(r *history.Run) {
		for i := range r.Points {
			r.Points[i].Rows = max(r.Points[i].Rows-40_000, min(r.Points[i].Rows, 1))
		}
	})
	runCases(t, map[string]testCase{
		"fewer rows": {
			job:  jobOf(usual, healthy, healthy, atRate(400)),
			want: "straggler",
			says: "worker:2 on node2 took 400 rows/s, and its typical peer 1,000",
		},
		"a slowish chief": {job: jobOf(usual, atRate(500), healthy, healthy), says: "worker:0 took 500 rows/s"},
		"awaited by the feeds": {
			job:  jobOf(usual, heldUp, healthy, heldUp),
			want: "straggler",
			says: "worker:1 on node1 kept the others waiting",
		},
		"one of two": {job: jobOf(usual, healthy, atRate(400)), want: "straggler"},
		"half of them": {
			job: jobOf(usual, healthy, healthy, atRate(400), atRate(400)), want: "straggler straggler",
		},
		"a late end": {
			job:  jobOf(usual, unfed(50), unfed(120), unfed(52)),
			want: "straggler",
			says: "worker:1 on node1 ran for 2m 00s",
		},
		"in step, by CPU": {
			job:  jobOf(usual, waiting, waiting, healthy),
			want: "straggler",
			says: "worker:2 on node2 kept 1.0 cores busy",
		},
		"in step, by input": {
			job:  jobOf(usual, healthy, starved(0.5, "elsewhere", 2), healthy),
			want: "straggler",
			says: "that host's disks",
		},
		"in step, by GPU": {
			job: jobOf(sized(2, 1, 1), onGPU(0.4), onGPU(0.95), onGPU(0.4)), want: "straggler", says: "GPUs 95% busy",
		},
		"a very slow chief": {job: jobOf(usual, atRate(250), healthy, healthy), want: "straggler"},

		"a chief that saves": {job: jobOf(usual, atRate(600), healthy, healthy)},
		"a chief that exports": {
			job:  jobOf(usual, healthy.but(func(w *worker) { w.idleTail = 300 }), healthy),
			says: "not called a straggler",
		},
		"one hiccup":      {job: jobOf(usual, healthy, hiccup, healthy)},
		"a short job":     {job: jobOf(usual, unfed(2), unfed(6), unfed(2))},
		"one fast worker": {job: jobOf(usual, healthy, atRate(3000), healthy)},
	})
}

func TestNoiseAloneSeldomMakesAStraggler(t *testing.T) {
	random, alarms := rand.New(rand.NewPCG(1, 2)), 0
	const jobs = 200
	for range jobs {
		workers := slices.Repeat([]worker{healthy}, 2+random.IntN(30))
		for i := range workers {
			workers[i].rows *= 1 + 0.08*random.NormFloat64()
		}
		alarms += min(len(Of(jobOf(usual, workers...), nil).Findings), 1)
	}
	if alarms > jobs/100 {
		t.Errorf("%d of %d jobs raised an alarm", alarms, jobs)
	}
}

func TestGPUsCoresAndStartUp(t *testing.T) {
	using := func(cores, gpu float64) worker { return healthy.but(func(w *worker) { w.cores, w.gpu = cores, gpu }) }
	queued := jobOf(usual, healthy)
	queued.Phases = []history.Phase{
		{Name: history.Queueing, Start: epoch.Add(-300 * time.Second), End: epoch},
		{Name: history.Working, Start: epoch, End: epoch.Add(100 * time.Second)},
	}
	runCases(t, map[string]testCase{
		"busy GPUs": {job: jobOf(sized(2, 1, 1), using(1, 0.8))},
		"seldom busy": {
			job: jobOf(sized(2, 1, 2), using(1, 0.1)), want: "idle_gpus", says: "idle for 0.050 GPU-hours",
		},
		"never used": {job: jobOf(sized(2, 1, 1), healthy), want: "idle_gpus tony.worker.gpus=0", says: "CUDA"},
		"starved": {
			job:  jobOf(sized(2, 1, 1), starved(0.99, "script", 1)),
			want: "input_wait idle_gpus",
			says: "mend that first",
		},
		"not sampled": {
			job:  jobOf(sized(2, 1, 1), changed(func(r *history.Run) { r.Usage.SampledGPUs = 0 })),
			says: "none was sampled",
		},
		"unused cores": {job: jobOf(sized(2, 16, 0), using(2, 0)), want: "too_many_cores tony.worker.vcores=3"},
		"lent cores":   {job: jobOf(usual, using(6, 0)), want: "too_few_cores tony.worker.vcores=6"},
		"a long queue": {job: queued, want: "slow_start", says: "75% of the job, and 5m 00s of that was queueing"},
		"never started": {
			job: jobOf(usual, changed(func(r *history.Run) { r.Started = time.Time{} })), says: "No task has started",
		},
	})
}

func TestTheLinesPasteIntoAShellWhateverAHistoryHolds(t *testing.T) {
	const hostile = "a`echo owned`$(echo owned)'\"\\\n;!x\x1b[2J"
	job := jobOf(sized(16, 16, 0), starved(0.7, "open_files", 2))
	odd := starved(0.9, "open_files", 2).run(0, sized(16, 1, 0))
	odd.Task.Type, odd.Usage.FeedAdvice, job.Name = hostile, hostile, hostile
	job.Runs = append(job.Runs, odd)

	text := Document([]*Profile{Of(job, nil)}, nil).Text()
	_, block, _ := strings.Cut(text, "submit command\n\n")
	for _, shell := range []string{"bash", "sh"} {
		words, err := exec.CommandContext(t.Context(), shell, "-c", "printf '%s ' \\\n"+block).CombinedOutput()
		want := "--conf treadle.feed.open-files=64 --conf tony.worker.memory=2g "
		if err != nil || string(words) != want || strings.Contains(text, "\x1b") {
			t.Errorf("%s made %q (%v) of:\n%s", shell, words, err, text)
		}
	}
}

func TestAnyPartOfAHistoryMayBeMissing(t *testing.T) {
	store := local.NewStore()
	here, _ := filepath.Abs("../../job/history/testdata/v1")
	old, err := eventlog.Load(t.Context(), store, here)
	if err != nil {
		t.Fatal(err)
	}
	bare := jobOf(sized(0, 0, 0), changed(func(r *history.Run) {
		r.Usage, r.Points, r.Ended = history.Usage{}, nil, time.Time{}
	}))
	for _, hardware := range []*Hardware{nil, nodesOf(1, sized(8, 8, 0))} {
		profiles := []*Profile{Of(old, hardware), Of(history.Summarise(nil, nil), hardware), Of(bare, hardware)}
		text := Document(profiles, hardware).Text()
		_, err := json.Marshal(profiles)
		if err != nil || strings.Contains(text, "NaN") || !strings.Contains(text, old.ID) ||
			len(Tables(profiles)) == 0 {
			t.Errorf("%v:\n%s", err, text)
		}
	}
}
