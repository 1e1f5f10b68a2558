package storage

import (
	"context"
	"net"
	"time"
)

const (
	// Retries is how often [Retry] repeats a failed attempt.
	Retries         = 6
	firstRetryDelay = 100 * time.Millisecond
	// ParallelRequests bounds the requests that one operation has under way.
	ParallelRequests = 16
	// PageSize is the most entries that S3, GCS and HDFS list, and that S3 deletes, in one request.
	PageSize = 1000
)

// A Network says how a store reaches servers.
type Network struct {
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// IdleTimeout is how long a server may keep one read or write waiting.
	IdleTimeout time.Duration
	// AwaitsNameNodes is set by [Store.AwaitNameNodes].
	AwaitsNameNodes bool
}

func defaultNetwork() Network {
	return Network{Dial: (&net.Dialer{Timeout: 20 * time.Second}).DialContext, IdleTimeout: time.Minute}
}

// Retry repeats an attempt, with growing pauses, for as long as it fails with a transient error.
func Retry(ctx context.Context, isTransient func(error) bool, attempt func() error) error {
	for failures := 0; ; failures++ {
		err := attempt()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case failures == Retries || !isTransient(err):
			return err
		}
		select {
		case <-time.After(firstRetryDelay << failures):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// withGracePeriod returns a context that ends a little after ctx, so that a cancelled write can clean up.
func withGracePeriod(ctx context.Context) (context.Context, func()) {
	const grace = 5 * time.Second
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// Interruptibly waits for a call that cannot be cancelled, but only until ctx ends. If the call
// succeeds after that, its result goes to discard, which may be nil.
func Interruptibly[T any](ctx context.Context, call func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	taken := make(chan outcome)
	abandoned := make(chan struct{})
	go func() {
		value, err := call()
		select {
		case taken <- outcome{value, err}:
		case <-abandoned:
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}()
	select {
	case result := <-taken:
		return result.value, result.err
	case <-ctx.Done():
		close(abandoned)
		var nothing T
		return nothing, ctx.Err()
	}
}
