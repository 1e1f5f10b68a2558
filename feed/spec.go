package feed

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/csv"
	"github.com/treadle-ml/treadle/internal/split"
)

// defaultShuffleBytes covers the window that is being delivered and the one that is being read.
const defaultShuffleBytes = 128 << 20

// A spec is the arguments of a Feed in Python, which has checked them and made the paths absolute.
type spec struct {
	// Object tells one Feed object from another with the same arguments.
	Object    string          `json:"object"`
	Name      string          `json:"name"`
	Paths     []string        `json:"paths"`
	Features  []batch.Feature `json:"features"`
	BatchSize int             `json:"batch_size"`
	// Replicas is how many batches the consumer takes in one step.
	Replicas int    `json:"replicas"`
	Format   format `json:"format"`
	csv.Options
	// Epochs is 0 for no end.
	Epochs       int        `json:"epochs"`
	StartEpoch   int        `json:"start_epoch"`
	Shuffle      bool       `json:"shuffle"`
	Seed         *uint64    `json:"seed"`
	ShuffleBytes int        `json:"shuffle_buffer"`
	Ordered      bool       `json:"ordered"`
	Shard        bool       `json:"shard"`
	Tail         split.Tail `json:"tail"`
	Weighted     bool       `json:"weighted"`
	Threads      int        `json:"threads"`

	layout *batch.Layout
}

func parseSpec(payload []byte, defaultThreads int) (*spec, error) {
	parsed := &spec{}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(parsed); err != nil {
		return nil, fmt.Errorf("the feed's arguments cannot be read: %w", err)
	}
	if len(parsed.Paths) == 0 || parsed.Replicas < 1 || min(parsed.Epochs, parsed.StartEpoch, parsed.ShuffleBytes, parsed.Threads) < 0 ||
		parsed.Tail != split.Keep && parsed.Tail != split.Pad && parsed.Tail != split.Drop {
		return nil, errors.New("the feed's arguments are out of range")
	}
	parsed.Threads = cmp.Or(parsed.Threads, defaultThreads)
	parsed.ShuffleBytes = cmp.Or(parsed.ShuffleBytes, defaultShuffleBytes)
	var err error
	if parsed.layout, err = batch.NewLayout(parsed.Features, parsed.BatchSize, parsed.Weighted); err != nil {
		return nil, err
	}
	return parsed, parsed.Validate()
}

// sharedName says which tasks' feeds are the same one. It leaves out what may differ among them,
// and what the coordinator can report as a mismatch.
func (s *spec) sharedName() string {
	if s.Name != "" {
		return s.Name
	}
	digest := sha256.New()
	// A dict's order can differ from one process to the next.
	features := slices.SortedFunc(slices.Values(s.Features), func(a, b batch.Feature) int { return cmp.Compare(a.Name, b.Name) })
	_, _ = fmt.Fprintf(digest, "%q %v %d", slices.Sorted(slices.Values(s.Paths)), features, s.BatchSize) // a hash takes every write
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// terms gives the nth iteration the epochs that follow the one before.
func (s *spec) terms(iteration int) split.Terms {
	return split.Terms{
		Paths: s.Paths, Tail: s.Tail, Shuffle: s.Shuffle, Seed: s.Seed,
		FirstEpoch: s.StartEpoch + iteration*max(s.Epochs, 1), Epochs: s.Epochs,
	}
}
