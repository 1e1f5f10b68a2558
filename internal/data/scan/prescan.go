package scan

import (
	"context"
	"crypto/rand"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

const (
	// minHelpers hides the waits for remote storage on a task of few cores, and maxHelpers bounds their memory.
	minHelpers, maxHelpers = 8, 64
	// longPrescan is how long a reader waits for an entry before the user is told why.
	longPrescan  = 10 * time.Second
	leaveTimeout = 2 * time.Second
)

// prescans is a reader's part in the prescans that prove where records start. Package boundary describes them.
type prescans struct {
	// source is nil unless the reader shares a board, and then own is not used.
	source   boundary.Source
	own      boundary.Board
	framing  string
	hasPeers bool
	// helpers counts the goroutines that frame segments beside the cursors' own.
	helpers atomic.Int64
}

// SharePrescans makes the reader use a board that outlasts it. framing is a digest of its options and features, and
// hasPeers says that others read the same files. It must be called before any cursor is opened.
func (r *Reader) SharePrescans(source boundary.Source, framing string, hasPeers bool) {
	r.prescans.source, r.prescans.framing, r.prescans.hasPeers = source, framing, hasPeers
}

func (p *prescans) ask(ctx context.Context, request boundary.Request) (boundary.Response, error) {
	request.Framing, request.Unit.Entry = p.framing, nil
	if p.source == nil {
		return p.own.Answer(ctx, request)
	}
	return p.source(ctx, request)
}

// noteNext spares a prescan the range that has just been read.
func (r *Reader) noteNext(ctx context.Context, after unit.Unit, next unit.Boundary) error {
	if after.Range.Stride == 0 {
		return nil
	}
	_, err := r.prescans.ask(ctx, boundary.Request{Call: boundary.Note, Unit: after, Next: next})
	return err
}

// entryOf returns where a unit's records are, and works in its file's prescan until that is known.
func (r *Reader) entryOf(ctx context.Context, file *seekableFile, of unit.Unit) (*unit.Entry, error) {
	if of.Entry != nil {
		return of.Entry, nil
	}
	defer time.AfterFunc(longPrescan, func() { r.warnOfPrescan(file, of) }).Stop()
	working, fail := context.WithCancelCause(ctx)
	own := &entrySearch{reader: r, file: file, request: boundary.Request{Unit: of, Asker: rand.Text()}, fail: fail}
	entry, err := own.work(working, boundary.Await)
	if err != nil && working.Err() != nil && ctx.Err() == nil {
		err = context.Cause(working)
	}
	fail(nil)
	own.helpers.Wait()
	if own.hasFailed.Load() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		own.request.Call = boundary.Leave
		_, _ = r.prescans.ask(leaving, own.request) // if this fails, the board takes the segments back in time
	}
	return entry, err
}

func (r *Reader) warnOfPrescan(file *seekableFile, of unit.Unit) {
	message := "reading " + of.Path + " once to find where its rows start, before it is read from the middle"
	if !r.Config.SplitFiles && file.Framing().HasBoundaries && of.Portion == (unit.Portion{}) {
		message += "; if no row holds a line end or another TFRecord, split_files=True saves that"
	}
	r.Notices.Warn("prescan", 1, message)
}

// An entrySearch is the work for one unit's entry.
type entrySearch struct {
	reader  *Reader
	file    *seekableFile
	request boundary.Request
	helpers sync.WaitGroup
	fail    context.CancelCauseFunc
	// hasFailed says that the board may count on a result that will not come.
	hasFailed atomic.Bool
}

// work frames segments until it is given none. With each it calls another helper, so that all cores join in.
func (s *entrySearch) work(ctx context.Context, call boundary.Call) (_ *unit.Entry, err error) {
	request := s.request
	request.Call = call
	for err == nil {
		var response boundary.Response
		response, err = s.reader.prescans.ask(ctx, request)
		if err != nil {
			break
		}
		if response.Segment == nil {
			return response.Entry, nil
		}
		s.addHelper(ctx)
		request.Done, err = s.reader.frameSegment(ctx, s.file, s.request.Unit.Size, *response.Segment)
	}
	s.hasFailed.Store(true)
	return nil, err
}

func (s *entrySearch) addHelper(ctx context.Context) {
	count := &s.reader.prescans.helpers
	if count.Add(1) > int64(min(max(runtime.GOMAXPROCS(0), minHelpers), maxHelpers)) {
		count.Add(-1)
		return
	}
	s.helpers.Go(func() {
		defer count.Add(-1)
		if _, err := s.work(ctx, boundary.Help); err != nil {
			s.fail(err)
		}
	})
}
