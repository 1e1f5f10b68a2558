package history

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

const (
	// A series is downsampled when it passes either limit, but may always keep minPointsPerTrack for each track.
	maxPointsPerTrack, maxPointsPerJob = 720, 50_000
	minPointsPerTrack                  = 4
)

// A Point is a container's counters at one time of a run. All but the memories are totals since the
// run's start, so rates stay exact between whichever points are kept.
type Point struct {
	// Seconds have passed since the command was started.
	Seconds float64
	// CPUSeconds and MemoryMB include the runner, and so the feed. A memory is the most that was
	// sampled since the point before.
	CPUSeconds, MemoryMB float64
	// GPUSeconds is how long a kernel ran, as the mean of the cards. GPUMemoryMB is the fullest one's.
	GPUSeconds, GPUMemoryMB float64
	Rows, InputWaitSeconds  float64
}

// PointColumns names the numbers of a point in JSON, where it is an array. More may be added at the end.
var PointColumns = []string{
	"seconds", "cpu_seconds", "memory_mb", "gpu_seconds", "gpu_memory_mb", "rows", "input_wait_seconds",
}

func (p *Point) columns() []*float64 {
	return []*float64{
		&p.Seconds, &p.CPUSeconds, &p.MemoryMB, &p.GPUSeconds, &p.GPUMemoryMB, &p.Rows, &p.InputWaitSeconds,
	}
}

// MarshalJSON implements json.Marshaler.
func (p Point) MarshalJSON() ([]byte, error) {
	columns := p.columns()
	for _, value := range columns {
		*value = math.Round(*value*1000) / 1000
	}
	return json.Marshal(columns)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Point) UnmarshalJSON(text []byte) error {
	var values []float64
	err := json.Unmarshal(text, &values)
	for i, column := range p.columns() {
		if i < len(values) {
			*column = values[i]
		}
	}
	return err
}

// A RunID names one start of a task's command.
type RunID struct {
	Task jobspec.TaskID `json:"task"`
	// Restarts is how often the task had been started before.
	Restarts int `json:"restarts"`
}

// A Track is the samples of one run.
type Track struct {
	RunID
	// Usage is as of the last point.
	Usage  Usage   `json:"usage"`
	Points []Point `json:"points"`
}

// add appends a point. It keeps points at least step seconds apart, except the last, which is always the latest
// sample.
func (t *Track) add(point Point, step float64) {
	if last := len(t.Points) - 1; last > 0 && t.Points[last].Seconds-t.Points[last-1].Seconds < step {
		point.MemoryMB = max(point.MemoryMB, t.Points[last].MemoryMB)
		point.GPUMemoryMB = max(point.GPUMemoryMB, t.Points[last].GPUMemoryMB)
		t.Points = t.Points[:last]
	}
	t.Points = append(t.Points, point)
}

// A Series holds a job's tracks in bounded memory: whenever they are full, every other point is dropped. It also
// holds the latest accounts of the job's feeds. The zero value is ready, and is safe for concurrent use.
type Series struct {
	mu     sync.Mutex
	tracks map[RunID]*Track
	step   float64
	points int
	feeds  []account.Feed
	// changes counts the points and the accounts that have been taken in.
	changes int
}

// Add appends points to a run's track. It ignores a point that is no later than the run's last.
func (s *Series) Add(run RunID, usage Usage, points ...Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, point := range points {
		track := s.tracks[run]
		if track == nil {
			track = &Track{RunID: run}
			if s.tracks == nil {
				s.tracks = map[RunID]*Track{}
			}
			s.tracks[run] = track
		} else if point.Seconds <= track.Points[len(track.Points)-1].Seconds {
			continue
		}
		had := len(track.Points)
		track.add(point, s.step)
		track.Usage = usage
		s.points += len(track.Points) - had
		s.changes++
		for len(track.Points) > maxPointsPerTrack || s.points > max(maxPointsPerJob, minPointsPerTrack*len(s.tracks)) {
			s.downsample()
		}
	}
}

func (s *Series) downsample() {
	s.step = max(2*s.step, 1)
	s.points = 0
	for _, track := range s.tracks {
		all := track.Points
		track.Points = all[:0]
		for _, point := range all {
			track.add(point, s.step)
		}
		s.points += len(track.Points)
	}
}

// SetFeeds replaces the accounts, unless it is given none. The caller must not change them afterwards.
func (s *Series) SetFeeds(feeds []account.Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(feeds) > 0 && !reflect.DeepEqual(feeds, s.feeds) {
		s.feeds = feeds
		s.changes++
	}
}

// Feeds returns the latest accounts, which the caller must not change.
func (s *Series) Feeds() []account.Feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feeds
}

// Tracks returns a copy, in order of task and start.
func (s *Series) Tracks() []Track {
	tracks, _ := s.Snapshot()
	return tracks
}

// Snapshot is [Series.Tracks] with a count that grows whenever they change, so that a writer can skip a
// series that it has stored already.
func (s *Series) Snapshot() (tracks []Track, changes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range slices.SortedFunc(maps.Keys(s.tracks), compareRuns) {
		track := *s.tracks[run]
		track.Points = slices.Clone(track.Points)
		tracks = append(tracks, track)
	}
	return tracks, s.changes
}

func compareRuns(a, b RunID) int {
	return cmp.Or(cmp.Compare(a.Task.Type, b.Task.Type), cmp.Compare(a.Task.Index, b.Task.Index),
		cmp.Compare(a.Restarts, b.Restarts))
}
