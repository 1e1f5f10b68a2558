package convert

import (
	"context"
	"runtime"
)

// maxWorkers bounds memory. More workers would only wait for the one goroutine that reads.
const maxWorkers = 16

// A pipeline runs tasks side by side and hands their results back in order. Each task gets one of a few Scratch
// values, which holds its buffers and its result.
type pipeline[Scratch any] struct {
	cancel  context.CancelFunc
	free    chan *Scratch
	started chan task[Scratch]
	// lent is the scratch that next has returned last.
	lent *Scratch
	// end is why the producer has ended. It is set before started is closed.
	end error
}

type task[Scratch any] struct {
	scratch *Scratch
	done    chan error
}

// A submitter starts work as soon as a scratch is free.
type submitter[Scratch any] func(work func(*Scratch) error) error

// startPipeline runs produce on a goroutine of its own. The pipeline must be closed.
func startPipeline[Scratch any](
	ctx context.Context, produce func(context.Context, submitter[Scratch]) error,
) *pipeline[Scratch] {
	ctx, cancel := context.WithCancel(ctx)
	inFlight := min(runtime.GOMAXPROCS(0), maxWorkers) + 2
	p := &pipeline[Scratch]{
		cancel: cancel, free: make(chan *Scratch, inFlight), started: make(chan task[Scratch], inFlight),
	}
	for range inFlight {
		p.free <- new(Scratch)
	}
	go func() {
		defer close(p.started)
		p.end = produce(ctx, func(work func(*Scratch) error) error {
			select {
			case scratch := <-p.free:
				next := task[Scratch]{scratch, make(chan error, 1)}
				go func() { next.done <- work(scratch) }()
				p.started <- next
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	}()
	return p
}

// next waits for the oldest task, and lends its scratch until the next call. At the end it returns nil.
func (p *pipeline[Scratch]) next() (*Scratch, error) {
	if p.lent != nil {
		p.free <- p.lent
	}
	oldest, isStarted := <-p.started
	p.lent = oldest.scratch
	if !isStarted {
		return nil, p.end
	}
	if err := <-oldest.done; err != nil {
		return nil, err
	}
	return oldest.scratch, nil
}

func (p *pipeline[Scratch]) close() {
	p.cancel()
	for left := range p.started {
		<-left.done
	}
}
