package feed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// lagTime is how long a stream may be idle with results owing before the user is told.
	lagTime = 10 * time.Second
	// closeTimeout is long, since the last task to leave lists the folder of results.
	closeTimeout = 5 * time.Minute
)

// A resultWriter takes a script's results, and cuts them into parts where the pieces of their rows end.
type resultWriter struct {
	spec    *spec
	store   *storage.Store
	state   *feedState
	session *session
	pieces  *pieceList
	// stopping ends when the job is stopped, and closed when the results are.
	stopping, closed context.Context
	// iteration is the one whose rows the results are for. It is guarded by the state's lock.
	iteration *iteration

	columns []batch.Feature
	encoder *encode.Encoder
	// Only Parquet has a schema, and sample is in use until that is known. dtypes are those that the script asks for.
	schema []encode.Column
	sample schemaSample
	dtypes map[string]string
	// file writes the part, and encoded is its buffer. Between parts, both it and part are nil.
	file      io.WriteCloser
	encoded   []byte
	part      *results.Part
	alignment alignment
}

func (s *Service) serveResults(ctx context.Context, conn *net.UnixConn, request *spec, state *feedState) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames := make(chan wire.Frame)
	go func() {
		defer cancel()
		for {
			frame, err := wire.Read(conn, batch.MaxBytes)
			if err != nil {
				return
			}
			select {
			case frames <- frame:
			case <-ctx.Done():
				return
			}
		}
	}()
	closed, closeResults := context.WithCancel(context.Background())
	defer closeResults()
	writer := &resultWriter{
		spec: request, store: s.store, state: state, stopping: s.coordinator.Stopping(), closed: closed,
	}
	err := state.checkResultsMayOpen()
	if err == nil {
		writer.session, err = s.openSession(ctx, request, state, nil, noConsumer)
		writer.pieces = &pieceList{session: writer.session, store: s.store}
		writer.session.pieces = writer.pieces
		if err != nil {
			_ = writer.close(ctx, err) // the coordinator may have let this task join before the request was given up
		}
	}
	if err == nil {
		state.setResults(writer)
		sendAnswer(conn, nil, nil)
		err = writer.serve(ctx, frames, func() { sendAnswer(conn, nil, nil) })
		state.setResults(nil)
		closeResults()
		err = writer.close(ctx, err)
	}
	sendAnswer(conn, nil, err)
}

func (f *feedState) checkResultsMayOpen() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.results != nil:
		return errors.New("this feed has results open already; close those first")
	case f.place != nil && f.place.position != nil:
		return errResultsHaveNoState
	}
	return nil
}

var errResultsClosed = errors.New("the feed's results have been closed, so this iteration cannot go on")

// attach lets an iteration read the pieces of the writer's session.
func (w *resultWriter) attach(it *iteration) error {
	w.state.mu.Lock()
	defer w.state.mu.Unlock()
	switch {
	case it.spec.Tail != core.Keep:
		return errors.New(
			`results need every row exactly once, and under this strategy the feed pads; give it tail="keep"`)
	case w.iteration != nil || w.state.results != w:
		return errors.New("a feed with open results can be iterated only once, " +
			"since each row gets one result; peek with another Feed that has shard=False")
	}
	w.iteration = it
	w.session.update(func() { w.session.consumer = it.progress })
	return nil
}

func (w *resultWriter) progress() (_ consumerProgress, isIterated bool) {
	w.state.mu.Lock()
	it := w.iteration
	w.state.mu.Unlock()
	if it == nil {
		return consumerProgress{}, false
	}
	return it.progress(), true
}

var errAbandoned = errors.New("the script gave up its results")

// serve returns nil once the consumer has closed complete results.
func (w *resultWriter) serve(ctx context.Context, frames <-chan wire.Frame, acknowledge func()) (err error) {
	for err == nil {
		before, _ := w.progress()
		select {
		case frame := <-frames:
			switch frame.Kind {
			case wire.Columns:
				err = w.setColumns(frame.Payload)
			case wire.Rows:
				err = w.write(ctx, frame.Payload, acknowledge)
			case wire.Close:
				return w.checkComplete(ctx)
			default:
				err = errAbandoned
			}
		case <-time.After(lagTime):
			w.warnOfLag(before)
		case <-ctx.Done():
			err = errAbandoned
		}
	}
	return err
}

// warnOfLag is called when the script has written nothing since before. If the feed has meanwhile been waiting for
// files, the script is probably holding results back, and their part cannot be stored.
func (w *resultWriter) warnOfLag(before consumerProgress) {
	now, _ := w.progress()
	if w.state.watching.Load() > 0 && before.rows > w.alignment.written && now.waited-before.waited > lagTime/2 {
		w.state.notices.Warn("lag", 1, fmt.Sprintf("%s waits for %d results while the feed is idle; "+
			"write one for each row, and hold none back for a fuller batch",
			w.spec.Output.Path, now.rows-w.alignment.written))
	}
}

// setColumns takes the columns of the writes that follow.
func (w *resultWriter) setColumns(described []byte) error {
	var given []struct {
		batch.Feature
		Stored string `json:"stored"`
	}
	if err := json.Unmarshal(described, &given); err != nil {
		return err
	}
	var columns []batch.Feature
	w.dtypes = map[string]string{}
	for _, column := range given {
		columns, w.dtypes[column.Name] = append(columns, column.Feature), column.Stored
	}
	return w.useEncoder(columns)
}

func (w *resultWriter) useEncoder(columns []batch.Feature) error {
	encoder, err := encode.Options{Schema: w.schema}.New(w.spec.Output.Format, columns)
	if err != nil {
		return err
	}
	if w.encoder != nil && !bytes.Equal(encoder.Header(), w.encoder.Header()) {
		return errors.New("the shapes of the results differ from those of the first write, " +
			"and a CSV part has one header; keep them alike, or use another format")
	}
	w.columns, w.encoder = columns, encoder
	return nil
}

// write takes a batch of results, and calls acknowledge once the script may go on.
func (w *resultWriter) write(ctx context.Context, finished []byte, acknowledge func()) error {
	rows, err := batch.Check(w.columns, finished)
	if err != nil {
		return err
	}
	taken, _ := w.progress()
	if w.alignment.written+rows > taken.rows {
		return miscount{w.alignment.written + rows, taken.rows}
	}
	// The consumer waits for a part to be stored, but not for rows to be encoded.
	if w.alignment.written+rows < w.pieces.first().end {
		acknowledge()
		acknowledge = func() {}
	}
	for from := 0; from < rows; {
		to := min(rows, from+w.pieces.first().end-w.alignment.written)
		if err := w.append(ctx, finished, from, to); err != nil {
			return err
		}
		from = to
	}
	batches, isExact := w.pieces.batchesIn(w.alignment.written, w.alignment.batches)
	w.alignment.note(taken, batches, isExact)
	acknowledge()
	return nil
}

// append encodes results that all belong to the first unfinished piece, and publishes its part if they complete it.
func (w *resultWriter) append(ctx context.Context, finished []byte, from, to int) error {
	w.alignment.written += to - from
	done, err := w.pieces.awaitFirst(ctx, w.alignment.written)
	if err != nil {
		return err
	}
	endsPart := done.isWhole && done.end <= w.alignment.written
	if err := w.storeSampled(ctx, heldWrite{w.columns, finished, from, to}, endsPart); err != nil || !endsPart {
		return err
	}
	if err := w.file.Close(); err != nil {
		return err
	}
	if err := w.pieces.listSkipped(ctx, &done); err != nil {
		return err
	}
	if err := w.part.Publish(); err != nil {
		return err
	}
	w.part, w.file = nil, nil
	w.alignment.published = append(w.alignment.published, done.Piece)
	return w.pieces.finishFirst(ctx)
}

// encode adds results to the part of the first unfinished piece.
func (w *resultWriter) encode(ctx context.Context, write heldWrite) (err error) {
	w.encoded, err = w.encoder.Append(w.encoded[:0], write.finished, write.from, write.to)
	if err != nil {
		return w.adviseOnMisfit(err)
	}
	if w.part == nil {
		w.part = w.session.membership.Parts.NewPart(ctx, w.store, w.pieces.first().Number())
		if w.file, err = w.encoder.NewWriter(w.part); err != nil {
			return err
		}
	}
	_, err = w.file.Write(w.encoded)
	return err
}

// checkComplete makes sure that the script, which is closing its results, has written one for each row. A script
// that leaves early may have fetched whole batches ahead. The feed must also have reached its end, unless it is a
// watch or the job has been stopped.
func (w *resultWriter) checkComplete(ctx context.Context) error {
	taken, isIterated := w.progress()
	switch {
	case w.alignment.written < taken.rows && (!w.alignment.isOnBatch() || w.pieces.hasEndedAt(taken.rows)):
		return miscount{w.alignment.written, taken.rows}
	case w.spec.Watch || w.stopping.Err() != nil:
		return nil
	case !isIterated:
		return errors.New("there are too few results: the feed was not iterated while they were open")
	}
	if isComplete, err := w.pieces.endsAt(ctx, w.alignment.written); err != nil || isComplete {
		return err
	}
	return fmt.Errorf(
		`there are too few results: the feed was left after %d rows, before its end; mode="resume" finishes %s`,
		w.alignment.written, w.spec.Output.Path)
}

// close leaves the session. After a failure it retracts the parts that may not line up with their rows.
func (w *resultWriter) close(ctx context.Context, failure error) error {
	if w.part != nil {
		w.part.Discard()
	}
	leave := core.Leave{HasEnded: failure == nil}
	if failure != nil {
		leave.Cause = failure.Error()
	}
	if _, isMiscount := errors.AsType[miscount](failure); isMiscount {
		leave.Retracted = w.alignment.published
	} else if taken, _ := w.progress(); failure != nil {
		leave.Retracted = w.alignment.suspects(taken)
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_, left := w.session.leave(leaving, leave)
	return errors.Join(failure, left)
}
