package am

import (
	"context"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/localnode"
)

// exitGrace is how long a runner that has reported its task's end may take to exit by itself.
const exitGrace = 5 * time.Second

// children are the runners that the master starts as its own processes. Only the event loop calls their methods.
type children struct {
	post func(job.Event)
	// cancels holds the function that ends each container, whether it is running or still getting its files.
	cancels map[string]context.CancelFunc
	running sync.WaitGroup
}

func newChildren(post func(job.Event)) *children {
	return &children{post: post, cancels: map[string]context.CancelFunc{}}
}

func (c *children) launch(container string, start func(context.Context) (*localnode.Process, error)) {
	ctx, kill := context.WithCancel(context.Background())
	c.cancels[container] = kill
	c.running.Go(func() {
		process, err := start(ctx)
		if err != nil {
			c.post(job.ContainerEnded{Container: container, Cause: "could not be started: " + err.Error()})
			return
		}
		defer context.AfterFunc(ctx, process.Kill)()
		<-process.Done()
		c.post(job.ContainerEnded{Container: container, Cause: process.Describe()})
	})
}

func (c *children) kill(container string) {
	if kill := c.cancels[container]; kill != nil {
		kill()
		delete(c.cancels, container)
	}
}

// await returns when all children have exited, or ctx has ended. It kills those that outstay exitGrace.
func (c *children) await(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		c.running.Wait()
		close(ended)
	}()
	for _, kill := range c.cancels {
		time.AfterFunc(exitGrace, kill)
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
}
