package feed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/shard/backlog"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	// lagTime is how long a stream may be idle with results owing before the user is told.
	lagTime = 10 * time.Second
	// closeTimeout is long, since the last task to leave lists the output.
	closeTimeout = 5 * time.Minute
)

// An resultWriter takes a consumer's results, and cuts them into parts where their rows' pieces end.
type resultWriter struct {
	Reader
	state   *feedState
	session *session
	stop    *split.Stop
	// iteration is the one whose rows it takes results for. It is guarded by the state's lock.
	iteration *iteration

	columns []batch.Feature
	encoder *encode.Encoder
	part    *results.Part
	alignment
}

func (s *Service) serveResults(ctx context.Context, conn *net.UnixConn, request *spec, state *feedState) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames := make(chan wire.Frame)
	go func() {
		defer cancel()
		for {
			frame, err := wire.Read(conn, batch.MaxBytes)
			if err != nil || send(ctx, frames, frame) != nil {
				return
			}
		}
	}()
	out := &resultWriter{Reader: newReader(s.config.Store, request, state.notices), state: state, stop: s.own.Stop()}
	err := errors.New("this feed has results open already; close those first")
	if state.openResults() == nil {
		out.session, err = s.join(ctx, request, state)
	}
	if err == nil {
		state.setResults(out)
		sendLastFrame(conn, nil, nil)
		err = out.serve(ctx, frames, func() { sendLastFrame(conn, nil, nil) })
		state.setResults(nil)
		err = out.close(ctx, err)
	}
	sendLastFrame(conn, nil, err)
}

// attach lets an iteration read the output's pieces.
func (o *resultWriter) attach(ctx context.Context, it *iteration, from Reader) error {
	o.state.mu.Lock()
	defer o.state.mu.Unlock()
	switch {
	case it.spec.Tail != split.Keep:
		return errors.New(
			`results need every row exactly once, and under this strategy the feed pads; give it tail="keep"`)
	case o.iteration != nil || o.state.results != o:
		return errors.New("a feed with open results can be iterated only once, since each row gets one result; peek with another Feed that has shard=False")
	}
	o.iteration = it
	o.session.start(ctx, from)
	return nil
}

func (o *resultWriter) progress() (_ consumerProgress, isIterated bool) {
	o.state.mu.Lock()
	it := o.iteration
	o.state.mu.Unlock()
	if it == nil {
		return consumerProgress{}, false
	}
	return it.progress(), true
}

var errAbandoned = errors.New("the script gave up its results")

// serve returns nil once the consumer has closed complete results.
func (o *resultWriter) serve(ctx context.Context, frames <-chan wire.Frame, acknowledge func()) (err error) {
	for err == nil {
		before, _ := o.progress()
		select {
		case frame := <-frames:
			switch frame.Kind {
			case wire.Columns:
				err = o.setColumns(frame.Payload)
			case wire.Rows:
				err = o.write(ctx, frame.Payload, acknowledge)
			case wire.Close:
				return o.checkComplete(ctx)
			default:
				err = errAbandoned
			}
		case <-time.After(lagTime):
			if now, _ := o.progress(); o.state.watching.Load() > 0 && before.rows > o.written &&
				now.waited-before.waited > lagTime/2 {
				o.Notices.Warn("lag", 1,
					fmt.Sprintf("%s waits for %d results while the feed is idle; write one for each row, and hold none back for a fuller batch",
						o.spec.Output.Path, now.rows-o.written))
			}
		case <-ctx.Done():
			err = errAbandoned
		}
	}
	return err
}

// setColumns takes the columns of the writes that follow.
func (o *resultWriter) setColumns(described []byte) error {
	var columns []batch.Feature
	if err := json.Unmarshal(described, &columns); err != nil {
		return err
	}
	encoder, err := encode.New(o.spec.Output.Format, columns)
	if err != nil {
		return err
	}
	if o.encoder != nil && !bytes.Equal(encoder.Header(), o.encoder.Header()) {
		return errors.New("the shapes of the results differ from those of the first write, and a CSV part has one header; keep them alike, or use another format")
	}
	o.columns, o.encoder = columns, encoder
	return nil
}

func (o *resultWriter) write(ctx context.Context, finished []byte, acknowledge func()) error {
	rows, err := batch.Check(o.columns, finished)
	if err != nil {
		return err
	}
	taken, _ := o.progress()
	if o.written+rows > taken.rows {
		return miscount{o.written + rows, taken.rows}
	}
	// The consumer waits for a part to be stored, but not for rows to be encoded.
	if o.written+rows < o.session.firstPiece().end {
		acknowledge()
		acknowledge = func() {}
	}
	for from := 0; from < rows; {
		to := min(rows, from+o.session.firstPiece().end-o.written)
		if err := o.append(ctx, finished, from, to); err != nil {
			return err
		}
		from = to
	}
	batches, isExact := o.session.batchesIn(o.written)
	o.note(taken, batches, isExact)
	acknowledge()
	return nil
}

func (o *resultWriter) append(ctx context.Context, finished []byte, from, to int) (err error) {
	if o.part == nil {
		o.part = o.session.membership.Parts.NewPart(o.Store, o.session.firstPiece().Number())
		o.part.Held = append(o.part.Held, o.encoder.Header()...)
	}
	o.part.Held, err = o.encoder.Append(o.part.Held, finished, from, to)
	if err != nil {
		return err
	}
	o.written += to - from
	done, err := o.session.awaitFirstPiece(ctx, o.written)
	if err != nil {
		return err
	}
	if !done.isWhole || done.end > o.written {
		return o.part.Spill(ctx)
	}
	if err := o.session.listSkipped(ctx, o.Reader, &done); err != nil {
		return err
	}
	if err := o.part.Publish(ctx); err != nil {
		return err
	}
	o.part, o.published = nil, append(o.published, done.Piece)
	_, err = o.session.finishUpTo(ctx, o.written)
	return err
}

// checkComplete is what a consumer that closes its results must pass. One that leaves early may have fetched
// whole batches ahead. A watch has no end to reach, and a stop excuses one.
func (o *resultWriter) checkComplete(ctx context.Context) error {
	taken, isIterated := o.progress()
	switch {
	case o.written < taken.rows && (!o.isOnBatch() || o.session.hasEndedAt(taken.rows)):
		return miscount{o.written, taken.rows}
	case o.spec.Watch || o.stop.IsRequested():
		return nil
	case !isIterated:
		return errors.New("there are too few results: the feed was not iterated while they were open")
	}
	if isComplete, err := o.session.endsAt(ctx, o.written); err != nil || isComplete {
		return err
	}
	return fmt.Errorf(
		`there are too few results: the feed was left after %d rows, before its end; mode="resume" finishes %s`,
		o.written, o.spec.Output.Path)
}

// close takes back the parts that may not line up.
func (o *resultWriter) close(ctx context.Context, failure error) error {
	o.session.stopReading()
	if o.part != nil {
		o.part.Discard()
	}
	var leaveRequest backlog.Farewell
	if failure != nil {
		leaveRequest.Cause = failure.Error()
	}
	if _, isMiscount := errors.AsType[miscount](failure); isMiscount {
		leaveRequest.Retracted = o.published
	} else if taken, _ := o.progress(); failure != nil {
		leaveRequest.Retracted = o.suspects(taken)
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return errors.Join(failure, o.session.source.Leave(leaving, o.session.id, leaveRequest))
}
