// Package tally counts keys exactly, in bounded memory, and gives them back in falling order.
//
//	Counter ─► sorted run ─┐
//	Counter ─► sorted run ─┼─► merge ─► Each
//	another tally's Write ─┘
//
// A [Counter] is a hash table for one goroutine. When it is full it is spilled as a sorted run. Runs are merged a few
// at a time, so that neither buffers nor open files grow with the data.
package tally

import (
	"bufio"
	"context"
	"io"
	"slices"
	"sync"
)

// fanIn is how many runs of one level are merged into a run of the next.
const fanIn = 16

// A Visitor is given each key once. The key is valid until it returns.
type Visitor func(key []byte, count int64) error

// A Filter is shown distinct keys in falling order, and says which to keep.
type Filter func(key []byte) bool

// A Tally adds up runs. It is safe for concurrent use, and must be closed.
type Tally struct {
	folder    string
	newFilter func() Filter

	mu sync.Mutex
	// A run in levels[n] has been merged n times.
	levels [][]*run
}

// New returns a tally that spills into a local folder, or the temporary one if that is "". Unless newFilter is nil,
// every run passes through a filter of its own.
func New(folder string, newFilter func() Filter) *Tally {
	return &Tally{folder: folder, newFilter: newFilter}
}

// Each visits the keys of the counters that have been flushed, in falling order. No keys may be added meanwhile.
func (t *Tally) Each(ctx context.Context, visit Visitor) error {
	return merge(ctx, slices.Concat(t.levels...), t.filtered(visit))
}

// Write writes what Each would visit, for another tally to Read.
func (t *Tally) Write(ctx context.Context, to io.Writer) error {
	encoder := newEncoder(to)
	if err := t.Each(ctx, encoder.add); err != nil {
		return err
	}
	return encoder.finish()
}

// Read adds what another tally has written, and reads no further.
func (t *Tally) Read(ctx context.Context, from *bufio.Reader) error {
	return t.addRun(ctx, 0, func(visit Visitor) error { return mergeDecoders(ctx, []*decoder{{from: from}}, visit) })
}

// Close frees the disk.
func (t *Tally) Close() {
	closeAll(slices.Concat(t.levels...))
	t.levels = nil
}

func (t *Tally) filtered(visit Visitor) Visitor {
	if t.newFilter == nil {
		return visit
	}
	keeps := t.newFilter()
	return func(key []byte, count int64) error {
		if !keeps(key) {
			return nil
		}
		return visit(key, count)
	}
}

// addRun stores the keys that each visits, and merges their level if it is then full.
func (t *Tally) addRun(ctx context.Context, level int, each func(Visitor) error) error {
	added := &run{folder: t.folder}
	encoder := newEncoder(added)
	err := each(t.filtered(encoder.add))
	if err == nil {
		err = encoder.finish()
	}
	if err != nil {
		added.close()
		return err
	}
	full := t.keep(level, added)
	if full == nil {
		return nil
	}
	defer closeAll(full)
	return t.addRun(ctx, level+1, func(visit Visitor) error { return merge(ctx, full, visit) })
}

// keep puts a run into its level. If that fills the level, its runs are taken out and returned.
func (t *Tally) keep(level int, added *run) (full []*run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if level == len(t.levels) {
		t.levels = append(t.levels, nil)
	}
	t.levels[level] = append(t.levels[level], added)
	if len(t.levels[level]) == fanIn {
		full, t.levels[level] = t.levels[level], nil
	}
	return full
}
