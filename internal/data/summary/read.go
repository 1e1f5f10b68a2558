package summary

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// Each thread counts tokens in memory of its own, and each open split has a goroutine and buffers.
	maxThreads, maxOpenSplits = 8, 4
	defaultCounterBytes       = 32 << 20
	// With more threads than have that much each, the counters share this.
	allCounterBytes = 128 << 20
	// batchBytes is the fixed part of a batch, unless one row has more.
	batchBytes = 4 << 20
)

// Settings say how statistics are computed. Only MaxTokens changes the answer.
type Settings struct {
	// MaxTokens cuts each vocabulary as Keras does, so it counts the place of unknown tokens. If it is 0, a vocabulary
	// is whole, or else left out because it is over the default limits.
	MaxTokens int
	Threads   int
	// SpillFolder is on a local disk. By default it is the temporary folder.
	SpillFolder string
	// CounterBytes is the memory in which one thread counts tokens. It is for tests.
	CounterBytes int
}

// A Reader makes summaries of one feed.
type Reader struct {
	// Files reads the features and their shadows.
	Files    *scan.Reader
	settings Settings
	// features are in the order of their names, and shadows has the index of each one's shadow, or 0.
	features  []batch.Feature
	shadows   []int
	batchRows int
}

// NewReader returns a reader that has not opened anything yet.
func NewReader(store *storage.Store, config scan.Config, notices *notice.Limiter, settings Settings) (*Reader, error) {
	settings.Threads = min(max(settings.Threads, 1), maxThreads)
	settings.CounterBytes = cmp.Or(settings.CounterBytes, min(defaultCounterBytes, allCounterBytes/settings.Threads))
	config = sortedByName(config)
	r := &Reader{settings: settings, features: config.Features}
	if _, err := batch.NewLayout(config.Features, 1, false); err != nil {
		return nil, err
	}
	config, r.shadows = withShadows(config)
	rowBytes := 0
	for _, feature := range config.Features {
		rowBytes += feature.Width() * feature.DType.Size()
	}
	r.batchRows = min(max(batchBytes/rowBytes, 1), maxAdded)
	r.Files = scan.NewReader(store, config, notices, nil)
	return r, nil
}

// sortedByName undoes the order of a Python dict, which can differ from one task to the next.
func sortedByName(config scan.Config) scan.Config {
	given := config
	config.Features = slices.SortedFunc(slices.Values(given.Features), func(a, b batch.Feature) int {
		return cmp.Compare(a.Name, b.Name)
	})
	if len(given.Joined) > 0 {
		config.Inputs, config.Joined = nil, nil
		for _, feature := range config.Features {
			at := slices.IndexFunc(given.Features, func(each batch.Feature) bool { return each.Name == feature.Name })
			config.Inputs = append(config.Inputs, given.Inputs[at])
			config.Joined = append(config.Joined, given.Joined[at])
		}
	}
	return config
}

// Summarize reads all the files, and writes the answer.
func (r *Reader) Summarize(ctx context.Context, answer io.Writer) error {
	config := r.Files.Config
	files, err := unit.List(ctx, r.Files.Store, config.Inputs, config.Filters)
	if err != nil {
		return r.Files.CheckListing(ctx, unit.Overview{}, err)
	}
	sample, err := r.Examine(ctx, files.Overview())
	if err != nil {
		return err
	}
	splits, taken := NewSplits(files, sample), 0
	all := r.NewSummary()
	defer all.Close()
	err = all.Read(ctx, func(context.Context) ([]unit.Unit, bool, error) {
		if taken == splits.Len() {
			return nil, false, nil
		}
		taken++
		return splits.At(taken - 1), true, nil
	})
	if err != nil {
		return err
	}
	return all.WriteAnswer(ctx, answer)
}

// Examine checks a listing as an iteration would, and samples it for [NewSplits].
func (r *Reader) Examine(ctx context.Context, listing unit.Overview) (unit.Sample, error) {
	if err := r.Files.CheckListing(ctx, listing, nil); err != nil {
		return unit.Sample{}, err
	}
	r.Files.OpenReference(ctx, listing)
	return r.Files.Sample(ctx, listing.Largest), nil
}

// A Supply gives the units of the next split, if there is one. Its calls do not overlap.
type Supply func(context.Context) (_ []unit.Unit, isGiven bool, _ error)

// Read adds the rows of all the splits that a supply gives. After an error the summary can only be closed.
func (s *Summary) Read(ctx context.Context, supply Supply) error {
	var supplying sync.Mutex
	inTurn := func(ctx context.Context) ([]unit.Unit, bool, error) {
		supplying.Lock()
		defer supplying.Unlock()
		return supply(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	blocks := make(chan *scan.Block)
	var readers sync.WaitGroup
	for range min(s.reader.settings.Threads, maxOpenSplits) {
		readers.Add(1)
		group.Go(func() error {
			defer readers.Done()
			return s.readSplits(ctx, inTurn, blocks)
		})
	}
	for range s.reader.settings.Threads {
		group.Go(func() error { return s.addBlocks(ctx, blocks) })
	}
	readers.Wait()
	close(blocks)
	return group.Wait()
}

func (s *Summary) readSplits(ctx context.Context, supply Supply, to chan<- *scan.Block) error {
	cursor := s.reader.Files.NewCursor()
	defer cursor.Close()
	for {
		units, isGiven, err := supply(ctx)
		if !isGiven || err != nil {
			return err
		}
		for _, each := range units {
			if err := s.readUnit(ctx, cursor, each, to); err != nil {
				return err
			}
		}
	}
}

func (s *Summary) readUnit(ctx context.Context, cursor *scan.Cursor, from unit.Unit, to chan<- *scan.Block) error {
	if err := cursor.Open(ctx, from); err != nil {
		return err
	}
	for {
		block, err := cursor.Next(ctx)
		if block == nil {
			return err
		}
		if err := s.countRows(block); err != nil {
			return err
		}
		select {
		case to <- block:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Summary) countRows(of *scan.Block) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows += len(of.Spans)
	s.badRows += of.Bad.Count
	return s.reader.Files.ChargeBudget(of.Bad, s.badRows)
}

// addBlocks is the work of one thread.
func (s *Summary) addBlocks(ctx context.Context, blocks <-chan *scan.Block) error {
	config := s.reader.Files.Config
	decoder, err := scan.NewHeapDecoder(config, s.reader.batchRows)
	if err != nil {
		return err
	}
	own := s.newAccumulator()
	var rows []scan.Row
	for block := range blocks {
		rows = block.AppendRows(rows[:0])
		for some := range slices.Chunk(rows, s.reader.batchRows) {
			finished, err := decoder.Decode(some)
			if err != nil {
				return err
			}
			if err := own.addBatch(ctx, batch.ValuesOf(config.Features, finished), len(some)); err != nil {
				return err
			}
		}
		block.Recycle()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return own.flush(ctx)
}
