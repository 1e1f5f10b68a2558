package usage

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/container/internal/proc"
	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/data/metrics"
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
		"it adds up":                  {[]feed.Activity{{Waited: 2 * s}, {Waited: 5 * s}}, 5},
		"two feeds wait at once":      {[]feed.Activity{{Waited: 12 * s}}, 6},
		"nor count past the interval": {[]feed.Activity{{}, {Waited: 19 * s}}, 10},
		"peers, or a watch":           {[]feed.Activity{{Waited: s}, {Waited: 9 * s, HeldUp: 8 * s}}, 1},
		"that has ended": {
			[]feed.Activity{
				{Waited: 5 * s, HeldUp: 5 * s}, {Waited: 8 * s, HeldUp: 8 * s}, {Waited: 10 * s, HeldUp: 8 * s},
			}, 2,
		},
		"while it was busy": {[]feed.Activity{{HeldUp: 9 * s}, {Waited: 4 * s, HeldUp: 9 * s}}, 4},
	} {
		samples := NewSampler(atSecond(0), proc.RunnerUsage{})
		for i, feeds := range test.feeds {
			feeds.FirstBatch = atSecond(4)
			samples.Add(Reading{At: atSecond(int64(10 * (i + 1))), Feeds: feeds})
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
		got := NewSampler(atSecond(0), proc.RunnerUsage{}).Add(Reading{At: atSecond(10), Feeds: test.feeds}).Usage
		if got.FirstBatchSeconds != test.first || got.FirstWaitSeconds != test.wait {
			t.Errorf("%+v gave %+v", test.feeds, got)
		}
	}
}

func TestGPUUseIsWeightedByTimeAndLeavesOutWhatIsUnknown(t *testing.T) {
	samples := NewSampler(atSecond(0), proc.RunnerUsage{})
	samples.Add(Reading{At: atSecond(1), GPUs: []gpu.Sample{{Utilization: 0}, {Utilization: 0}}})
	samples.Add(Reading{At: atSecond(6)})
	got := samples.Add(Reading{
		At: atSecond(10), GPUs: []gpu.Sample{{Utilization: 100}, {Utilization: 50}, {Utilization: gpu.Unknown}},
	})
	if got.Latest.GPUSeconds != 3 || got.Usage.GPUPercent != 60 || got.Usage.SampledGPUs != 2 {
		t.Errorf("%+v", got)
	}
}

func TestTheLastPointCoversTheTimeAfterTheLastSample(t *testing.T) {
	exit := &unix.Rusage{Maxrss: 300 << 10, Utime: unix.Timeval{Sec: 7}}
	bottleneck := feed.Bottleneck{
		Stage: "reading", Recommendation: "open more", Kind: string(metrics.MoreOpenFiles), Width: 2,
	}
	last := Reading{
		At: atSecond(8), Runner: proc.RunnerUsage{CPU: 3 * time.Second, Peak: 40 << 20},
		Feeds: feed.Activity{FirstBatch: atSecond(1), Rows: 900, Waited: 2 * time.Second, Bottleneck: bottleneck},
	}
	samples := NewSampler(atSecond(0), proc.RunnerUsage{CPU: time.Second})
	samples.Add(Reading{
		At: atSecond(4), TaskUsage: proc.TaskUsage{CPU: time.Second, Resident: 100 << 20, Virtual: 900 << 20},
		Runner: proc.RunnerUsage{Resident: 20 << 20, Virtual: 100 << 20}, GPUs: []gpu.Sample{{Utilization: 50}},
	})
	got := samples.Finish(last, exit)
	point := history.Point{Seconds: 8, CPUSeconds: 9, MemoryMB: 120, GPUSeconds: 4, Rows: 900, InputWaitSeconds: 2}
	usage := history.Usage{
		PeakMemoryMB: 300, CPUSeconds: 7, GPUPercent: 50, SampledGPUs: 1, RunnerPeakMemoryMB: 40, RunnerCPUSeconds: 2,
		PeakVirtualMB:     1000,
		FirstBatchSeconds: 1, Rows: 900, InputWaitSeconds: 2, FeedBottleneck: "reading", FeedAdvice: "open more",
		FeedRecommendation: "open_files", FeedWidth: 2,
	}
	if got.Latest != point || got.Usage != usage {
		t.Errorf("%+v", got)
	}
	if short := NewSampler(atSecond(0), proc.RunnerUsage{}).Finish(last, exit); short.Latest != (history.Point{}) ||
		short.Usage.Rows != 900 {
		t.Errorf("a run without a sample gave %+v", short)
	}
}

func TestARunIsNotChargedTheRunnersEarlierPeak(t *testing.T) {
	runner := proc.RunnerUsage{Resident: 20 << 20, Peak: 150 << 20}
	samples := NewSampler(atSecond(0), runner)
	samples.Add(Reading{At: atSecond(1), TaskUsage: proc.TaskUsage{Resident: 9 << 20}, Runner: runner})
	got := samples.Finish(Reading{At: atSecond(2), Runner: runner}, &unix.Rusage{Maxrss: 150 << 10}).Usage
	if got.PeakMemoryMB != 9 || got.RunnerPeakMemoryMB != 20 {
		t.Errorf("%+v", got)
	}
}

func TestWhatCountsAsActivity(t *testing.T) {
	start := time.Unix(0, 0)
	for name, test := range map[string]struct {
		Reading
		idle, quiet bool
	}{
		"polling": {
			Reading{
				TaskUsage: proc.TaskUsage{CPU: 200 * time.Millisecond, Transferred: 9000},
				GPUs:      []gpu.Sample{{Utilization: gpu.Unknown}},
			},
			true, true,
		},
		"computing": {Reading{TaskUsage: proc.TaskUsage{CPU: time.Second}}, false, true},
		"uploading": {Reading{TaskUsage: proc.TaskUsage{Transferred: 10 << 20}}, false, true},
		"a kernel":  {Reading{GPUs: []gpu.Sample{{Utilization: 40}}}, false, true},
		"printing":  {Reading{Printed: 1}, false, false},
		"watching":  {Reading{Feeds: feed.Activity{Watching: true}}, false, false},
		"summaries": {Reading{Feeds: feed.Activity{Summarizing: true}}, false, false},
		"a batch":   {Reading{Feeds: feed.Activity{Batches: 1}}, false, false},
	} {
		test.At = start.Add(10 * time.Second)
		if got := NewSampler(start, proc.RunnerUsage{}).Add(test.Reading); got.Idle > 0 != test.idle ||
			got.Quiet > 0 != test.quiet {
			t.Errorf("%s: idle for %s and quiet for %s", name, got.Idle, got.Quiet)
		}
	}
}

func TestUsageIsSummedOverSamples(t *testing.T) {
	samples := NewSampler(time.Unix(0, 0), proc.RunnerUsage{})
	samples.Add(Reading{
		At:        time.Unix(1, 0),
		TaskUsage: proc.TaskUsage{CPU: time.Second, Resident: 9 << 20},
		GPUs:      []gpu.Sample{{Utilization: 100, MemoryUsed: 5 << 20}},
	})
	got := samples.Add(Reading{
		At:        time.Unix(2, 0),
		TaskUsage: proc.TaskUsage{CPU: 3 * time.Second, Resident: 1 << 20},
		GPUs:      []gpu.Sample{{Utilization: 50, MemoryUsed: gpu.Unknown}},
	})
	if want := (history.Usage{
		PeakMemoryMB: 9, CPUSeconds: 3, GPUPercent: 75, PeakGPUMemoryMB: 5, SampledGPUs: 1,
	}); got.Usage != want {
		t.Errorf("got %+v", got.Usage)
	}
}
