package feed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/data/summary"
	"github.com/treadle-ml/treadle/internal/shard/pass"
)

// A statisticsRequest has what feed.statistics() in Python adds to a spec.
type statisticsRequest struct {
	// MaxTokens is 0 if it is not given.
	MaxTokens int `json:"max_tokens"`
	// Number counts the Feeds of these paths that have asked before this one, in its Process.
	Number  int `json:"number"`
	Process int `json:"process"`
}

// A cohort is the processes of a task that have asked for the same statistics while one of them lived, as ranks do.
type cohort struct {
	number    int
	processes []int
}

func (c *cohort) admit(process int) {
	hadProcesses := len(c.processes) > 0
	c.processes = slices.DeleteFunc(c.processes, func(id int) bool { return errors.Is(unix.Kill(id, 0), unix.ESRCH) })
	if hadProcesses && len(c.processes) == 0 {
		c.number++
	}
	if !slices.Contains(c.processes, process) {
		c.processes = append(c.processes, process)
	}
}

// summarize sends a feed's statistics. Its reading is no iteration, so the feed's place and counters do not change.
func (s *Service) summarize(ctx context.Context, consumer io.Writer, request *spec, state *feedState) error {
	if limit := request.Statistics.MaxTokens; request.Watch || limit < 0 || limit == 1 {
		return errors.New("the feed's arguments are out of range")
	}
	config := request.scanConfig()
	config.Shuffle, config.IsStream, config.BlockBytes = false, false, s.sizes.block
	reader, err := summary.NewReader(s.store, config, state.notices, summary.Settings{
		MaxTokens: request.Statistics.MaxTokens, Threads: request.Threads, SpillFolder: s.config.SpillFolder,
	})
	if err != nil {
		return err
	}
	if source, _, isShared := s.sourceOf(request); isShared {
		reader.Files.SharePrescans(source.Board(), "statistics "+request.framing(), true)
	}
	// The processes of a task take turns, which bounds the memory. In a shared pass the later ones find the answer.
	select {
	case s.summarizing <- struct{}{}:
		defer func() { <-s.summarizing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if host, isInJob := s.config.Host.(feedhost.PassSharer); isInJob && request.Shard {
		return pass.Share(ctx, host.AskBoard, s.passName(request), reader, answerFrames{consumer})
	}
	return reader.Summarize(ctx, answerFrames{consumer})
}

// passName says which requests get the same answer. A Feed must get that of its like in another task or rank, also
// after a restart. But a later Feed, or a later program of the task, must see the files as they are then. The caller
// holds the lock for statistics.
func (s *Service) passName(of *spec) string {
	inputs := map[string][]string{}
	for i, paths := range of.Inputs {
		name := ""
		if len(of.Joined) > 0 {
			name = of.Joined[i]
		}
		inputs[name] = paths
	}
	asked := of.Statistics
	name := digest(inputs, of.sortedFeatures(), of.Inferred, of.Options, of.SplitFiles, asked.MaxTokens, asked.Number)
	askers, _ := s.cohorts.take(name)
	askers.admit(asked.Process)
	s.cohorts.put(name, askers)
	return fmt.Sprint(name, "-", askers.number)
}

// answerFrames sends what is written to it in frames.
type answerFrames struct{ consumer io.Writer }

func (a answerFrames) Write(data []byte) (int, error) {
	const frameBytes = 1 << 20
	for payload := range slices.Chunk(data, frameBytes) {
		if err := wire.Write(a.consumer, wire.Frame{Kind: wire.Rows, Payload: payload}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
