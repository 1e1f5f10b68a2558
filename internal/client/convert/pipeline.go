package convert

import (
	"context"
	"runtime"
)

// maxWorkers bounds memory. More would wait for the one goroutine that reads.
const maxWorkers = 16

// A pipeline runs tasks side by side and hands their results back in order. Each task works at one of
// a few stations, which hold the buffers and the result.
type pipeline[Station any] struct {
	cancel  context.CancelFunc
	free    chan *Station
	started chan task[Station]
	// lent is the station that next has returned last.
	lent *Station
	// end is why the producer has ended. It is set before started is closed.
	end error
}

type task[Station any] struct {
	scratch *Station
	done    chan error
}

// A submitter starts work as soon as a station is free.
type submitter[Station any] func(work func(*Station) error) error

// startPipeline runs produce on a goroutine of its own. The pipeline must be closed.
func startPipeline[Station any](ctx context.Context, produce func(context.Context,
	submitter[Station]) error) *pipeline[Station] {
	ctx, cancel := context.WithCancel(ctx)
	scratches := min(runtime.GOMAXPROCS(0), maxWorkers) + 2
	p := &pipeline[Station]{
		cancel: cancel, free: make(chan *Station, scratches), started: make(chan task[Station], scratches),
	}
	for range scratches {
		p.free <- new(Station)
	}
	go func() {
		defer close(p.started)
		p.end = produce(ctx, func(work func(*Station) error) error {
			select {
			case scratch := <-p.free:
				next := task[Station]{scratch, make(chan error, 1)}
				go func() { next.done <- work(scratch) }()
				p.started <- next
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	}()
	return p
}

// next lends the station of the oldest task until the next call. At the end it returns nil.
func (p *pipeline[Station]) next() (*Station, error) {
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

func (p *pipeline[Station]) close() {
	p.cancel()
	for left := range p.started {
		<-left.done
	}
}
