package feed

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// sizes change how fast rows come, and never which.
type sizes struct {
	// block is how many bytes of a file are read at a time.
	block int
	// ring is the bytes of all slots together, which sets their number. It is exceeded only if shm.MinSlots batches
	// take more.
	ring int
}

var defaultSizes = sizes{block: scan.DefaultBlockBytes, ring: 48 << 20}

const (
	// defaultShuffleBytes covers the window that is being delivered and the one that is being read.
	defaultShuffleBytes = 128 << 20
	minShuffleBytes     = 64 << 10
)

// A spec is the arguments of a Feed in Python, which has checked them and made the paths absolute.
type spec struct {
	// Object tells one Feed object from another with the same arguments.
	Object string `json:"object"`
	Name   string `json:"name"`
	// Inputs is one list of paths or, in a join, one for each feature, whose names are in Joined.
	Inputs [][]string `json:"inputs"`
	Joined []string   `json:"joined"`
	// Features is empty until they have been inferred.
	Features  []batch.Feature `json:"features"`
	Inferred  bool            `json:"inferred"`
	BatchSize int             `json:"batch_size"`
	// Replicas is how many batches the consumer takes in one step.
	Replicas int `json:"replicas"`
	scan.Options
	// Epochs is 0 for no end.
	Epochs       int       `json:"epochs"`
	StartEpoch   int       `json:"start_epoch"`
	Shuffle      bool      `json:"shuffle"`
	Seed         *uint64   `json:"seed"`
	ShuffleBytes int       `json:"shuffle_buffer"`
	Ordered      bool      `json:"ordered"`
	Shard        bool      `json:"shard"`
	Tail         core.Tail `json:"tail"`
	Weighted     bool      `json:"weighted"`
	SplitFiles   *bool     `json:"split_files"`
	Threads      int       `json:"threads"`
	Watch        bool      `json:"watch"`
	Ledger       string    `json:"ledger"`
	// Cache is nil for the default.
	Cache *bool `json:"cache"`
	// LookAhead is how many batches TensorFlow may take before the script asks for them, or unknownLookAhead.
	LookAhead     int  `json:"look_ahead"`
	IsOfFramework bool `json:"framework"`
	// Loader is set if the batches go through a PyTorch DataLoader.
	Loader *loader `json:"loader"`
	// Rank is set if the consumer is one of a task's several ranks, and outside a job RankHost is then set too.
	Rank     core.Rank `json:"rank"`
	RankHost rankHost  `json:"rank_host"`
	// Position is set in a request about the feed's position.
	Position positionRequest `json:"position,omitzero"`
	// Vocabularies is empty unless the spec may reach another service than the one that was given them.
	Vocabularies []vocabularySource `json:"vocabularies,omitempty"`
	// Statistics is set in a request for those.
	Statistics statisticsRequest `json:"statistics,omitzero"`
	// Output is set in a request for results.
	Output results.Output `json:"output"`

	layout *batch.Layout
	sizes  sizes
	// hasOwnThreads says that the script has set Threads.
	hasOwnThreads bool
}

// A loader describes a DataLoader.
type loader struct {
	// ID is empty unless it has workers. HoldsBatch says that a trainer takes each batch a step before it needs it.
	ID         string `json:"id"`
	HoldsBatch bool   `json:"holds_batch"`
	// PeekBatches is the most that the loader fetches for a peek, unless the script declares that.
	PeekBatches int `json:"peek_batches"`
}

func (l *loader) hasWorkers() bool { return l != nil && l.ID != "" }

func parseSpec(payload []byte, defaultThreads int, limits sizes) (*spec, error) {
	parsed := &spec{sizes: limits}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(parsed); err != nil {
		return nil, fmt.Errorf("the feed's arguments cannot be read: %w", err)
	}
	if !parsed.isInRange() {
		return nil, errors.New("the feed's arguments are out of range")
	}
	parsed.hasOwnThreads = parsed.Threads > 0
	parsed.Threads = cmp.Or(parsed.Threads, defaultThreads)
	parsed.ShuffleBytes = cmp.Or(parsed.ShuffleBytes, defaultShuffleBytes)
	if parsed.Shuffle {
		// Each lane of a window must have room for a few blocks.
		const smallest = 4 << 10
		parsed.sizes.block = min(limits.block, max(parsed.window()/plan.MaxLanes/4, smallest))
	}
	if len(parsed.Features) > 0 {
		var err error
		parsed.layout, err = batch.NewLayout(parsed.Features, parsed.BatchSize, parsed.Weighted)
		if err != nil {
			return nil, err
		}
	}
	return parsed, parsed.Validate()
}

func (s *spec) isInRange() bool {
	lacksPaths := slices.ContainsFunc(s.Inputs, func(paths []string) bool { return len(paths) == 0 })
	return len(s.Inputs) == max(len(s.Joined), 1) && !lacksPaths &&
		(len(s.Joined) == 0 || len(s.Features) == 0 || len(s.Features) == len(s.Joined)) &&
		s.Rank.IsValid() && s.Replicas > 0 &&
		min(s.Epochs, s.StartEpoch, s.ShuffleBytes, s.Threads, s.LookAhead+1) >= 0 &&
		slices.Contains([]core.Tail{core.Keep, core.Pad, core.Drop}, s.Tail) &&
		(!s.isStream() || len(s.Joined) == 0 && s.Tail != core.Drop)
}

// scanConfig returns the arguments that say how the files are read.
func (s *spec) scanConfig() scan.Config {
	return scan.Config{
		Inputs:        s.Inputs,
		Joined:        s.Joined,
		Features:      s.Features,
		Inferred:      s.Inferred,
		Options:       s.Options,
		SplitFiles:    s.trustsBoundaries(),
		NeverSearches: s.SplitFiles != nil && !*s.SplitFiles,
		Shuffle:       s.Shuffle,
		Watch:         s.Watch,
		IsStream:      s.isStream(),
		BlockBytes:    s.sizes.block,
		Threads:       s.Threads,
	}
}

// isStream says that files are taken on as they are found, and each is read once.
func (s *spec) isStream() bool { return s.Watch || s.Ledger != "" }

// buffer names what holds the batches that have been fetched and not yet trained on.
func (s *spec) buffer() string {
	if s.Loader != nil {
		return "a DataLoader's queues"
	}
	return "the stages after dataset()"
}

// trustsBoundaries says that the user has promised that no record holds what looks like the start of another.
func (s *spec) trustsBoundaries() bool { return s.SplitFiles != nil && *s.SplitFiles }

// framing is a digest of the arguments that can change where a file's records are found. The features have a say in
// a file's dialect and header.
func (s *spec) framing() string {
	options := s.Options
	options.MaxBadRows = min(options.MaxBadRows, 1)
	read, _ := splitTransforms(s.sortedFeatures())
	return digest(options, read, s.Inferred)
}

// window is the memory for one shuffle window, or 0 without shuffling.
func (s *spec) window() int {
	if !s.Shuffle {
		return 0
	}
	return max(s.ShuffleBytes, minShuffleBytes) / 2
}

func digest(values ...any) string {
	encoded, _ := json.Marshal(values) // they have come from JSON
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:8])
}

// sortedFeatures undoes the order of a Python dict, which can differ from one process to the next.
func (s *spec) sortedFeatures() []batch.Feature {
	return slices.SortedFunc(slices.Values(s.Features), func(a, b batch.Feature) int {
		return cmp.Compare(a.Name, b.Name)
	})
}

// storedFeatures are those that go into the digest in a results folder. Inferred partition columns are
// left out: the manifest's paths fix them already, and they decide no row.
func (s *spec) storedFeatures() []batch.Feature {
	return slices.DeleteFunc(s.sortedFeatures(), func(feature batch.Feature) bool { return feature.Partition })
}
