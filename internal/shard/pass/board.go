package pass

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/data/summary"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

const removeTimeout = time.Minute

// A Board has a job's passes, for as long as they have members. It is safe for concurrent use.
type Board struct {
	store  *storage.Store
	folder string

	mu     sync.Mutex
	passes map[string]*pass
	// changed is closed and replaced when a call that waits may have an answer.
	changed chan struct{}
}

type pass struct {
	// folder takes the parts. Its name is new, since an earlier pass of this name may have left some.
	folder, answer string
	// opening is a lock, which is held while storage is asked for the answer and the files.
	opening chan struct{}

	members map[string]*member
	files   *unit.Listing
	// splits is nil until the first is taken. Those from fresh on have never been, and returned have been given back.
	splits   *summary.Splits
	fresh    int
	returned []int
	// reported counts the splits that the parts have.
	reported, badRows int
	parts             []string
	merger            *member
	isFinished        bool
}

type member struct {
	ticket string
	// taken counts all its splits, and held has those that are in no part yet.
	taken int
	held  []int
	// replaced is closed if the member attends again.
	replaced chan struct{}
}

// NewBoard returns a board that keeps its files in a folder that every task can write to.
func NewBoard(store *storage.Store, folder string) *Board {
	return &Board{store: store, folder: folder, passes: map[string]*pass{}, changed: make(chan struct{})}
}

// Answer is the board's [Source].
func (b *Board) Answer(ctx context.Context, request Request) (response Response, err error) {
	switch request.Call {
	case Attend:
		b.attend(ctx, request)
		return Response{Verdict: Void}, nil
	case Open:
		return b.open(ctx, request)
	}
	err = b.await(ctx, func() (isAnswered bool) {
		current, caller := b.find(request)
		if caller == nil || caller.ticket != request.Ticket {
			response = Response{Verdict: Void}
			return true
		}
		response = b.apply(current, caller, request)
		return request.Call != Await || response.Verdict != Proceed
	})
	return response, err
}

// await runs try under the lock, and again after each change, until it succeeds.
func (b *Board) await(ctx context.Context, try func() bool) error {
	for {
		b.mu.Lock()
		hasSucceeded, changed := try(), b.changed
		b.mu.Unlock()
		if hasSucceeded {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wake and find are called under the lock.
func (b *Board) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *Board) find(request Request) (*pass, *member) {
	found := b.passes[request.Pass]
	if found == nil {
		return nil, nil
	}
	return found, found.members[request.Member]
}

// attend makes the caller a member until its call breaks. The last member to go removes the parts.
func (b *Board) attend(ctx context.Context, request Request) {
	joined, caller := b.join(request)
	select {
	case <-ctx.Done():
	case <-caller.replaced:
		return
	}
	if wasLast := b.leave(request, caller); wasLast {
		removing, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
		defer cancel()
		_ = b.store.RemoveAll(removing, joined.folder) // what is left goes with the job's staging folder
	}
}

func (b *Board) join(request Request) (*pass, *member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wake()
	joined, earlier := b.find(request)
	if joined == nil {
		joined = &pass{
			folder:  storage.Join(b.folder, request.Pass, "parts-"+rand.Text()),
			answer:  storage.Join(b.folder, request.Pass, "answer", "statistics"),
			opening: make(chan struct{}, 1), members: map[string]*member{},
		}
		b.passes[request.Pass] = joined
	}
	if earlier != nil {
		close(earlier.replaced)
		joined.takeBack(earlier)
	}
	caller := &member{ticket: rand.Text(), replaced: make(chan struct{})}
	joined.members[request.Member] = caller
	return joined, caller
}

func (b *Board) leave(request Request, caller *member) (wasLast bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	left, current := b.find(request)
	if current != caller {
		return false
	}
	defer b.wake()
	left.takeBack(caller)
	delete(left.members, request.Member)
	if len(left.members) == 0 {
		delete(b.passes, request.Pass)
	}
	return len(left.members) == 0
}

// takeBack returns a member's work. Its latest split is handed out first, so that a fault in it soon stops the others.
func (p *pass) takeBack(from *member) {
	p.returned = append(p.returned, from.held...)
	if p.merger == from {
		p.merger = nil
	}
}

func (b *Board) open(ctx context.Context, request Request) (Response, error) {
	var opened *pass
	var caller *member
	err := b.await(ctx, func() bool { // the member's Attend may still be on its way
		opened, caller = b.find(request)
		return caller != nil
	})
	if err != nil {
		return Response{}, err
	}
	select {
	case opened.opening <- struct{}{}:
		defer func() { <-opened.opening }()
	case <-ctx.Done():
		return Response{}, ctx.Err()
	}
	response := Response{Ticket: caller.ticket, Folder: opened.folder, Answer: opened.answer}
	if opened.files == nil { // it changes only under both locks
		response.Verdict, err = b.prepare(ctx, opened, request)
	}
	if opened.files != nil {
		response.Overview = opened.files.Overview()
	}
	return response, err
}

// prepare lists a pass's files, unless it has an answer.
func (b *Board) prepare(ctx context.Context, opened *pass, request Request) (Verdict, error) {
	if _, err := b.store.Stat(ctx, opened.answer); !errors.Is(err, fs.ErrNotExist) {
		return Finished, err
	}
	files, err := unit.List(ctx, b.store, request.Inputs, request.Filters)
	if err != nil {
		return Unlisted, ctx.Err()
	}
	if err := b.store.MakeFolder(ctx, opened.folder); err != nil {
		return Proceed, fmt.Errorf("the tasks cannot share their statistics: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	opened.files = files
	return Proceed, nil
}

// apply is called under the lock.
func (b *Board) apply(to *pass, caller *member, request Request) Response {
	switch request.Call {
	case Take:
		return to.take(caller, request)
	case Report:
		if !slices.Contains(to.parts, request.Part) {
			to.parts = append(to.parts, request.Part)
			to.reported += len(caller.held)
			to.badRows += request.BadRows
			caller.held = nil
			b.wake()
		}
	case Finish:
		to.isFinished = true
		b.wake()
	case Await:
		return to.assign(caller)
	}
	return Response{}
}

func (p *pass) take(caller *member, request Request) Response {
	if p.splits == nil {
		p.splits = summary.NewSplits(p.files, request.Sample)
	}
	switch last := len(p.returned) - 1; {
	case request.Number < caller.taken: // the response was lost
	case last >= 0:
		caller.held, p.returned = append(caller.held, p.returned[last]), p.returned[:last]
	case p.fresh < p.splits.Len():
		caller.held = append(caller.held, p.fresh)
		p.fresh++
	default:
		return Response{}
	}
	if len(caller.held) == 0 { // the request is a late copy, whose split has been reported since
		return Response{}
	}
	caller.taken = max(caller.taken, request.Number+1)
	return Response{Verdict: Read, Units: p.splits.At(caller.held[len(caller.held)-1])}
}

// assign gives Proceed while there is nothing for the member to do.
func (p *pass) assign(caller *member) Response {
	response := Response{BadRows: p.badRows}
	switch {
	case p.isFinished:
		response.Verdict = Finished
	case p.splits == nil || p.fresh < p.splits.Len() || len(p.returned) > 0:
		response.Verdict = Read
	case p.reported == p.splits.Len() && (p.merger == nil || p.merger == caller):
		p.merger = caller
		response.Verdict, response.Parts = Merge, p.parts
	}
	return response
}
