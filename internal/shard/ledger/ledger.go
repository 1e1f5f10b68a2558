package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// goneFileRetention is how long a file that has left its folder is remembered, in case it comes back.
const goneFileRetention = 30 * 24 * time.Hour

// A Ledger is the state of one ledger. Its methods that take a context return once their change is stored. It is safe
// for concurrent use.
type Ledger struct {
	// writing is held for a whole write, and comes before mu.
	writing  sync.Mutex
	segments *segments // nil for a ledger that is only in memory

	mu         sync.Mutex
	files      map[string]*file
	unfinished map[int]*file
	next       int
	// last is the file that was recorded last.
	last      *file
	output    string
	filters   string
	unwritten []entry
}

type file struct {
	unit.Cut
	// Taken is when it was recorded, in seconds since 1970.
	Taken int64 `json:"taken"`
}

// An entry is a line of a segment. It has one of File, Finished and Reopened.
type entry struct {
	// File replaces any of the same path. Of its pieces, those in Open are unfinished.
	File     *file `json:"file,omitempty"`
	Open     []int `json:"open,omitempty"`
	Finished []int `json:"finished,omitempty"`
	Reopened *file `json:"reopened,omitempty"`
}

// InMemory returns a ledger that stores nothing.
func InMemory() *Ledger { return &Ledger{files: map[string]*file{}, unfinished: map[int]*file{}} }

// Open takes over the ledger in a folder, or starts one. Whoever had it fails at its next write,
// and cannot open it again under the same job.
func Open(ctx context.Context, store *storage.Store, folder, job string) (*Ledger, error) {
	claimed, err := claim(ctx, store, folder, job)
	if err != nil {
		return nil, err
	}
	l, err := claimed.load(ctx)
	if err != nil {
		return nil, err
	}
	l.segments = claimed
	return l, nil
}

// MarshalJSON encodes a ledger that is only in memory, for a master's snapshot.
func (l *Ledger) MarshalJSON() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.Marshal(contents{l.next, l.snapshot()})
}

// UnmarshalJSON makes a ledger that is only in memory.
func (l *Ledger) UnmarshalJSON(text []byte) error {
	var saved contents
	err := json.Unmarshal(text, &saved)
	l.files = map[string]*file{}
	l.unfinished = map[int]*file{}
	l.next = saved.Next
	for _, each := range saved.Entries {
		l.apply(each)
	}
	return err
}

type contents struct {
	Next    int
	Entries []entry
}

func (l *Ledger) apply(change entry) {
	switch {
	case change.File != nil:
		if replaced := l.files[change.File.Path]; replaced != nil {
			for index := range replaced.Pieces {
				delete(l.unfinished, replaced.First+index)
			}
		}
		l.files[change.File.Path], l.last = change.File, change.File
		l.next = max(l.next, change.File.First+change.File.Pieces)
		for _, number := range change.Open {
			l.unfinished[number] = change.File
		}
	case change.Reopened != nil:
		if known := l.files[change.Reopened.Path]; known != nil && known.First == change.Reopened.First {
			for _, number := range change.Open {
				l.unfinished[number] = known
			}
		}
	}
	for _, number := range change.Finished {
		delete(l.unfinished, number)
	}
}

// Lookup gives the file of a path as it was recorded.
func (l *Ledger) Lookup(path string) (_ unit.Cut, isKnown bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.files[path]; known != nil {
		return known.Cut, true
	}
	return unit.Cut{}, false
}

// ExampleUnlessAny returns the path of some file in the ledger, or "" if any file's path passes the test.
func (l *Ledger) ExampleUnlessAny(holds func(path string) bool) (example string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for example = range l.files {
		if holds(example) {
			return ""
		}
	}
	return example
}

// Next is the number that the next file's first piece must have.
func (l *Ledger) Next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.next
}

// Unfinished returns the pieces that are not finished, in order.
func (l *Ledger) Unfinished() (pieces []unit.Piece) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(l.unfinished)) {
		of := l.unfinished[number]
		pieces = append(pieces, unit.Piece{Cut: of.Cut, Index: number - of.First})
	}
	return pieces
}

// Piece returns an unfinished piece.
func (l *Ledger) Piece(number int) (_ unit.Piece, isUnfinished bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	of := l.unfinished[number]
	if of == nil {
		return unit.Piece{}, false
	}
	return unit.Piece{Cut: of.Cut, Index: number - of.First}, true
}

// Last returns the path of the file that has the piece before a number, or "" if that file is no longer known.
func (l *Ledger) Last(next int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last != nil && l.last.First+l.last.Pieces == next {
		return l.last.Path
	}
	for _, known := range l.files {
		if known.First < next && next <= known.First+known.Pieces {
			return known.Path
		}
	}
	return ""
}

// Rewind makes exactly those pieces unfinished that pass a test. It comes before Begin, which stores the change. It
// returns how many of the pieces before Next that pass are no longer known, since their files were replaced or
// forgotten.
func (l *Ledger) Rewind(isLeft func(number int) bool) (unknown int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.unfinished)
	for _, known := range l.files {
		for number := known.First; number < known.First+known.Pieces; number++ {
			if isLeft(number) {
				l.unfinished[number] = known
			}
		}
	}
	for number := range l.next {
		if l.unfinished[number] == nil && isLeft(number) {
			unknown++
		}
	}
	return unknown
}

// Output is the folder of the results of the unfinished pieces, if they have any.
func (l *Ledger) Output() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.output
}

// Filters is the digest of the filters with which the files were read, or "" if there were none.
func (l *Ledger) Filters() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.filters
}

// Begin must be a job's first write. It records the pieces that have turned out to be finished, this job's folder
// of results, and the digest of its filters.
func (l *Ledger) Begin(ctx context.Context, finished []int, output, filters string) error {
	l.mu.Lock()
	l.apply(entry{Finished: finished})
	l.output, l.filters = output, filters
	l.mu.Unlock()
	return l.write(ctx, true)
}

// Admit records files, all of whose pieces are unfinished.
func (l *Ledger) Admit(ctx context.Context, cuts []unit.Cut) error {
	changes, now := make([]entry, len(cuts)), time.Now().Unix()
	for i, cut := range cuts {
		changes[i].File = &file{cut, now}
		for index := range cut.Pieces {
			changes[i].Open = append(changes[i].Open, cut.First+index)
		}
	}
	return l.record(ctx, changes...)
}

// Finish records that pieces need not be read again.
func (l *Ledger) Finish(ctx context.Context, numbers []int) error {
	return l.record(ctx, entry{Finished: numbers})
}

// Reopen makes finished pieces unfinished again.
func (l *Ledger) Reopen(ctx context.Context, pieces []unit.Piece) error {
	changes := make([]entry, len(pieces))
	for i, piece := range pieces {
		changes[i] = entry{Reopened: &file{Cut: piece.Cut}, Open: []int{piece.Number()}}
	}
	return l.record(ctx, changes...)
}

// Forget drops the finished files that were recorded long ago and are no longer present.
func (l *Ledger) Forget(now time.Time, present map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := map[*file]bool{}
	for _, of := range l.unfinished {
		needed[of] = true
	}
	maps.DeleteFunc(l.files, func(path string, known *file) bool {
		return !present[path] && !needed[known] && now.Sub(time.Unix(known.Taken, 0)) > goneFileRetention
	})
}

func (l *Ledger) record(ctx context.Context, changes ...entry) error {
	l.mu.Lock()
	for _, change := range changes {
		l.apply(change)
	}
	if l.segments != nil {
		l.unwritten = append(l.unwritten, changes...)
	}
	l.mu.Unlock()
	return l.write(ctx, false)
}

// write stores all unwritten changes at once, so callers that waited for the lock mostly find nothing left to do.
func (l *Ledger) write(ctx context.Context, whole bool) error {
	if l.segments == nil {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	changes, count, head := l.unwritten, len(l.unwritten), header{Output: l.output, Filters: l.filters, Next: l.next}
	whole = whole || count > 0 && l.segments.needsCompaction(len(l.files))
	if whole {
		changes = l.snapshot()
	}
	l.mu.Unlock()
	if count == 0 && !whole {
		return nil
	}
	if err := l.segments.write(ctx, head, changes, whole); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten = slices.Clone(l.unwritten[count:])
	return nil
}

func (l *Ledger) snapshot() []entry {
	all := make([]entry, 0, len(l.files))
	for _, known := range l.files {
		state := entry{File: known}
		for number := known.First; number < known.First+known.Pieces; number++ {
			if l.unfinished[number] != nil {
				state.Open = append(state.Open, number)
			}
		}
		all = append(all, state)
	}
	slices.SortFunc(all, func(a, b entry) int { return cmp.Compare(a.File.First, b.File.First) })
	return all
}
