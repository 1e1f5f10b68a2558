package boundary

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// Once the chains take more than maxFootprint, those that nobody has used for maxIdle are dropped. A chain in use stays
// whatever its size, since making it again would read its file again.
const maxFootprint, maxIdle = 64 << 20, 10 * time.Minute

// A Board has the chains of any number of files. Its zero value is ready, and it is safe for concurrent use.
type Board struct {
	// SegmentBytes replaces the usual size of a segment. It changes how the work is divided, and never a row.
	SegmentBytes int64

	mu     sync.Mutex
	chains map[key]*posted
	swept  time.Time
}

// posted is a chain on a board.
type posted struct {
	*chain
	used time.Time
	// changed is nil while nobody waits.
	changed chan struct{}
}

func (p *posted) wake() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// Answer is the board's [Source].
func (b *Board) Answer(ctx context.Context, request Request) (Response, error) {
	for {
		response, changed, retry := b.apply(request)
		if changed == nil {
			return response, nil
		}
		request.Done = nil
		select {
		case <-changed:
		case <-time.After(time.Until(retry)):
		case <-ctx.Done():
			return Response{}, ctx.Err()
		}
	}
}

// apply returns a channel if the request has to wait. It is to be applied again when that closes, or at the time.
func (b *Board) apply(request Request) (response Response, changed <-chan struct{}, retry time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.open(keyOf(request.Framing, request.Unit))
	if request.Done != nil {
		own.accept(*request.Done, own.used)
		own.wake()
	}
	switch request.Call {
	case Leave:
		maps.DeleteFunc(own.holds, func(_ int, held hold) bool { return held.asker == request.Asker })
		own.wake()
		return response, nil, retry
	case Note:
		if bounds := request.Unit.Range; bounds.Stride > 0 {
			own.note(bounds.To, request.Next)
			own.wake()
		}
		return response, nil, retry
	}
	entry, needed := own.entryOf(request.Unit)
	if entry != nil {
		return Response{Entry: entry}, nil, retry
	}
	response.Segment, retry = own.take(needed, request.Asker, own.used)
	if response.Segment != nil || request.Call == Help {
		return response, nil, retry
	}
	if own.changed == nil {
		own.changed = make(chan struct{})
	}
	return response, own.changed, retry
}

// open returns a file's chain, which may be new. It and find are called under the lock.
func (b *Board) open(file key) *posted {
	if known := b.find(file); known != nil {
		return known
	}
	if b.chains == nil {
		b.chains = map[key]*posted{}
	}
	b.sweep()
	b.chains[file] = &posted{chain: newChain(file, b.SegmentBytes), used: time.Now()}
	return b.chains[file]
}

func (b *Board) find(file key) *posted {
	known := b.chains[file]
	if known != nil {
		known.used = time.Now()
	}
	return known
}

// sweep drops idle chains, the oldest first, while the board is too large.
func (b *Board) sweep() {
	if time.Since(b.swept) < maxIdle/10 {
		return
	}
	b.swept = time.Now()
	footprint := 0
	var idle []key
	for file, each := range b.chains {
		footprint += each.footprint
		if time.Since(each.used) > maxIdle {
			idle = append(idle, file)
		}
	}
	slices.SortFunc(idle, func(one, other key) int { return b.chains[one].used.Compare(b.chains[other].used) })
	for ; len(idle) > 0 && footprint > maxFootprint; idle = idle[1:] {
		footprint -= b.chains[idle[0]].footprint
		delete(b.chains, idle[0])
	}
}

// AddEntries gives units the entries that are known already, so that their readers need not ask.
func (b *Board) AddEntries(framing string, units []unit.Unit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, each := range units {
		if each.Range == (unit.Range{}) && each.Portion == (unit.Portion{}) {
			continue
		}
		if known := b.find(keyOf(framing, each)); known != nil {
			units[i].Entry, _ = known.entryOf(each)
		}
	}
}

// Anchor returns the last segment's start, at or before a range, whose boundary is proven. With those two, another
// board can [Board.Resume] the chain there. The offset is 0 if there is none.
func (b *Board) Anchor(framing string, of unit.Unit) (offset int64, _ unit.Boundary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.find(keyOf(framing, of))
	if known == nil || of.Range.Stride == 0 {
		return 0, unit.Boundary{}
	}
	for at := min(known.segmentAt(of.Range.From), known.count()-1); at > 0; at-- {
		if own := known.links[at]; own.hasFirst {
			return known.startOf(at), own.first
		}
	}
	return 0, unit.Boundary{}
}

// Resume takes what [Board.Anchor] has returned for a range of the same file, which was cut in the same way.
func (b *Board) Resume(framing string, of unit.Unit, offset int64, start unit.Boundary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if of.Range.Stride > 0 {
		own := b.open(keyOf(framing, of))
		own.note(offset, start)
		own.wake()
	}
}
