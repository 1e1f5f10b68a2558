package usage

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/job/history"
)

func atSecond(second int64) time.Time { return time.Unix(1000+second, 0) }

func TestInputWaitIsOnlyWhatAFasterFeedWouldSave(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		// These are read every ten seconds, and the first batch came after four.
		feeds []feed.Activity
		want  float64
	}{
		"it adds up":              {[]feed.Activity{{Waited: 2 * s}, {Waited: 5 * s}}, 5},
		"two feeds wait at once":  {[]feed.Activity{{Waited: 12 * s}}, 6},
		"and make up for no calm": {[]feed.Activity{{}, {Waited: 19 * s}}, 10},
		"peers, or a watch":       {[]feed.Activity{{Waited: s}, {Waited: 9 * s, HeldUp: 8 * s}}, 1},
		"that has ended": {
			[]feed.Activity{
				{Waited: 5 * s, HeldUp: 5 * s}, {Waited: 8 * s, HeldUp: 8 * s}, {Waited: 10 * s, HeldUp: 8 * s},
			}, 2,
		},
		"while it was busy": {[]feed.Activity{{HeldUp: 9 * s}, {Waited: 4 * s, HeldUp: 9 * s}}, 4},
	} {
		samples := newSampler(atSecond(0), ownUse{})
		for i, feeds := range test.feeds {
			feeds.FirstBatch = atSecond(4)
			samples.add(reading{at: atSecond(int64(10 * (i + 1))), feeds: feeds})
		}
		if got := samples.activity; got.Usage.InputWaitSeconds != test.want ||
			got.Latest.InputWaitSeconds != test.want {
			t.Errorf("%s: %+v, not a wait of %v", name, got, test.want)
		}
	}
}

func TestTheFirstBatchIsTimedFromTheStart(t *testing.T) {
	for _, test := range []struct {
		feeds       feed.Activity
		first, wait float64
	}{
		{feed.Activity{}, 0, 0},
		{feed.Activity{FirstBatch: atSecond(4), FirstWait: time.Second}, 4, 1},
		{feed.Activity{FirstBatch: atSecond(-1), FirstWait: time.Second}, 0.001, 0.001},
	} {
		got := newSampler(atSecond(0), ownUse{}).add(reading{at: atSecond(10), feeds: test.feeds}).Usage
		if got.FirstBatchSeconds != test.first || got.FirstWaitSeconds != test.wait {
			t.Errorf("%+v gave %+v", test.feeds, got)
		}
	}
}

func TestGPUUseIsWeightedByTimeAndLeavesOutWhatIsUnknown(t *testing.T) {
	samples := newSampler(atSecond(0), ownUse{})
	samples.add(reading{at: atSecond(1), gpus: []gpu.Sample{{Utilization: 0}, {Utilization: 0}}})
	samples.add(reading{at: atSecond(6)})
	got := samples.add(reading{
		at: atSecond(10), gpus: []gpu.Sample{{Utilization: 100}, {Utilization: 50}, {Utilization: gpu.Unknown}},
	})
	if got.Latest.GPUSeconds != 3 || got.Usage.GPUPercent != 60 || got.Usage.SampledGPUs != 2 {
		t.Errorf("%+v", got)
	}
}

func TestTheLastPointCoversTheTimeAfterTheLastSample(t *testing.T) {
	exit := &unix.Rusage{Maxrss: 300 << 10, Utime: unix.Timeval{Sec: 7}}
	verdict := feed.Verdict{Limit: "reading", Remedy: "open more", Cure: feed.MoreOpenFiles, Width: 2}
	last := reading{
		at: atSecond(8), runner: ownUse{cpu: 3 * time.Second, peak: 40 << 20},
		feeds: feed.Activity{FirstBatch: atSecond(1), Rows: 900, Waited: 2 * time.Second, Verdict: verdict},
	}
	samples := newSampler(atSecond(0), ownUse{cpu: time.Second})
	samples.add(reading{
		at: atSecond(4), cpu: time.Second, resident: 100 << 20, virtual: 900 << 20,
		runner: ownUse{resident: 20 << 20, virtual: 100 << 20}, gpus: []gpu.Sample{{Utilization: 50}},
	})
	got := samples.finish(last, exit)
	point := history.Point{Seconds: 8, CPUSeconds: 9, MemoryMB: 120, GPUSeconds: 4, Rows: 900, InputWaitSeconds: 2}
	usage := history.Usage{
		PeakMemoryMB: 300, CPUSeconds: 7, GPUPercent: 50, SampledGPUs: 1, RunnerPeakMemoryMB: 40, RunnerCPUSeconds: 2,
		PeakVirtualMB:     1000,
		FirstBatchSeconds: 1, Rows: 900, InputWaitSeconds: 2, FeedLimit: "reading", FeedRemedy: "open more",
		FeedCure: "open_files", FeedWidth: 2,
	}
	if got.Latest != point || got.Usage != usage {
		t.Errorf("%+v", got)
	}
	if brief := newSampler(atSecond(0), ownUse{}).finish(last, exit); brief.Latest != (history.Point{}) ||
		brief.Usage.Rows != 900 {
		t.Errorf("a run without a sample gave %+v", brief)
	}
}

func TestVcoresGiveTheFeedThreadsUnlessAQuotaDoes(t *testing.T) {
	for _, test := range []struct{ allowed, machine, vcores, want int }{
		{16, 16, 1, 2}, {16, 16, 6, 6}, {16, 16, 32, 16}, {4, 16, 1, 4},
	} {
		if got := feedThreads(test.allowed, test.machine, test.vcores); got != test.want {
			t.Errorf("%+v gave %d", test, got)
		}
	}
}

func TestARunIsNotChargedTheRunnersEarlierPeak(t *testing.T) {
	runner := ownUse{resident: 20 << 20, peak: 150 << 20}
	samples := newSampler(atSecond(0), runner)
	samples.add(reading{at: atSecond(1), resident: 9 << 20, runner: runner})
	if got := samples.finish(reading{at: atSecond(2), runner: runner}, &unix.Rusage{Maxrss: 150 << 10}).
		Usage; got.PeakMemoryMB != 9 || got.RunnerPeakMemoryMB != 20 {
		t.Errorf("%+v", got)
	}
}
