package pass

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/summary"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

var (
	errVoid     = errors.New("the master has given this task's work to others")
	errUnlisted = errors.New("the master cannot list the files")
)

// Share works in the pass of this name until that has an answer, and then writes the answer.
func Share(ctx context.Context, source Source, name string, reader *summary.Reader, answer io.Writer) error {
	for {
		try := &attempt{source: source, reader: reader, pass: name, member: rand.Text()}
		err := try.run(ctx)
		switch {
		case errors.Is(err, errVoid) && ctx.Err() == nil:
			continue
		case errors.Is(err, errUnlisted):
			// The task's own listing gives the error its type, or finds files that only this node has.
			return reader.Summarize(ctx, answer)
		case err != nil:
			return err
		}
		return try.read(ctx, try.opened.Answer, func(stored io.Reader) error {
			_, err := io.Copy(answer, stored)
			return err
		})
	}
}

// An attempt is one member's work.
type attempt struct {
	source       Source
	reader       *summary.Reader
	pass, member string
	opened       Response
	sample       unit.Sample
	taken        int
}

func (a *attempt) call(ctx context.Context, call Call, request Request) (Response, error) {
	request.Call = call
	request.Pass, request.Member, request.Ticket = a.pass, a.member, a.opened.Ticket
	response, err := a.source(ctx, request)
	if err == nil && response.Verdict == Void {
		err = errVoid
	}
	return response, err
}

// run attends the pass for as long as it works.
func (a *attempt) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	left := make(chan struct{})
	go func() {
		defer close(left)
		_, err := a.source(ctx, Request{Call: Attend, Pass: a.pass, Member: a.member})
		cancel(cmp.Or(err, errVoid))
	}()
	err := a.work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	<-left
	return err
}

func (a *attempt) work(ctx context.Context) (err error) {
	config := a.reader.Files.Config
	a.opened, err = a.call(ctx, Open, Request{Inputs: config.Inputs, Filters: config.Filters})
	switch {
	case err != nil || a.opened.Verdict == Finished:
		return err
	case a.opened.Verdict == Unlisted:
		return errUnlisted
	}
	a.sample, err = a.reader.Examine(ctx, a.opened.Overview)
	for err == nil {
		var next Response
		next, err = a.call(ctx, Await, Request{})
		switch {
		case err != nil || next.Verdict == Finished:
			return err
		case next.BadRows > config.MaxBadRows:
			return &scan.DataError{Where: config.Inputs[0][0], Cause: fmt.Errorf(
				"the tasks have skipped %d rows; there are more bad rows than max_bad_rows=%d",
				next.BadRows, config.MaxBadRows)}
		case next.Verdict == Merge:
			err = a.merge(ctx, next.Parts)
		default:
			err = a.readSplits(ctx)
		}
	}
	// The folder of parts may have been removed because the member was dropped.
	if _, voided := a.call(ctx, Confirm, Request{}); errors.Is(voided, errVoid) {
		return voided
	}
	return err
}

// readSplits takes splits until none is left, and stores their summary as a part.
func (a *attempt) readSplits(ctx context.Context) error {
	own, before := a.reader.NewSummary(), a.taken
	defer own.Close()
	err := own.Read(ctx, func(ctx context.Context) ([]unit.Unit, bool, error) {
		given, err := a.call(ctx, Take, Request{Sample: a.sample, Number: a.taken})
		if given.Verdict == Read {
			a.taken++
		}
		return given.Units, given.Verdict == Read, err
	})
	if err != nil || a.taken == before {
		return err
	}
	part := storage.Join(a.opened.Folder, rand.Text())
	err = a.reader.Files.Store.Write(ctx, part, func(file io.Writer) error { return own.WritePart(ctx, file) })
	if err == nil {
		_, err = a.call(ctx, Report, Request{Part: part, BadRows: own.BadRows()})
	}
	return err
}

// merge never replaces an answer, which a member that has been dropped may have stored meanwhile.
func (a *attempt) merge(ctx context.Context, parts []string) error {
	all := a.reader.NewSummary()
	defer all.Close()
	for _, part := range parts {
		if err := a.read(ctx, part, func(stored io.Reader) error { return all.AddPart(ctx, stored) }); err != nil {
			return err
		}
	}
	write := func(file io.Writer) error { return all.WriteAnswer(ctx, file) }
	if err := a.reader.Files.Store.WriteOnce(ctx, a.opened.Answer, write); err != nil {
		return err
	}
	_, err := a.call(ctx, Finish, Request{})
	return err
}

func (a *attempt) read(ctx context.Context, path string, use func(io.Reader) error) error {
	stored, err := a.reader.Files.Store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer stored.Close() //nolint:errcheck // it was only read
	return use(stored)
}
