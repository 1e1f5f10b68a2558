package history

import (
	"testing"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const week = 7 * 24 * time.Hour

func worker(index int) jobspec.TaskID { return jobspec.TaskID{Type: jobspec.Worker, Index: index} }

func steadyPoint(seconds float64) Point {
	return Point{
		Seconds:          seconds,
		CPUSeconds:       1.731 * seconds,
		MemoryMB:         9000,
		GPUSeconds:       0.817 * seconds,
		GPUMemoryMB:      15000,
		Rows:             123456 * seconds,
		InputWaitSeconds: 0.013 * seconds,
	}
}

func TestDownsamplingKeepsTotalsPeaksAndEvenSpacing(t *testing.T) {
	var series Series
	for seconds := 5.0; seconds <= week.Seconds(); seconds += 5 {
		point := steadyPoint(seconds)
		if seconds == 4005 {
			point.MemoryMB = 20000
		}
		series.Add(RunID{Task: worker(0)}, Usage{}, point, point) // heartbeats repeat a sample
	}
	points := series.Tracks()[0].Points
	if len(points) > maxPointsPerTrack || len(points) < maxPointsPerTrack/3 ||
		points[len(points)-1] != steadyPoint(week.Seconds()) {
		t.Fatalf("%d points end with %+v", len(points), points[len(points)-1])
	}
	for i := 1; i < len(points); i++ {
		from, to := points[i-1].Seconds, points[i].Seconds
		want := steadyPoint(to)
		if from < 4005 && 4005 <= to {
			want.MemoryMB = 20000
		}
		if points[i] != want || to-from > week.Seconds()/200 {
			t.Fatalf("after %v s comes %+v", from, points[i])
		}
	}
}

func TestManyTasksShareOneBudget(t *testing.T) {
	var series Series
	const tasks = 2000
	for seconds := 1.0; seconds <= 200; seconds++ {
		for index := range tasks {
			series.Add(RunID{Task: worker(index)}, Usage{}, steadyPoint(seconds))
		}
	}
	total := 0
	for _, track := range series.Tracks() {
		total += len(track.Points)
	}
	if total > maxPointsPerJob || total < maxPointsPerJob/3 {
		t.Errorf("%d points are kept", total)
	}
}
