package am

import (
	"context"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/localnode"
)

// exitAllowance is how long a runner that has reported its task's end gets to exit by itself.
const exitAllowance = 5 * time.Second

// children are the runners that the master starts itself. Only the master's loop calls them.
type children struct {
	post func(job.Event)
	// killers end each container, whether it is running or still getting its files.
	killers map[string]context.CancelFunc
	running sync.WaitGroup
}

func newChildren(post func(job.Event)) *children {
	return &children{post: post, killers: map[string]context.CancelFunc{}}
}

func (c *children) launch(container string, start func(context.Context) (*localnode.Process, error)) {
	ctx, kill := context.WithCancel(context.Background())
	c.killers[container] = kill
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
	if kill := c.killers[container]; kill != nil {
		kill()
		delete(c.killers, container)
	}
}

// await returns when all have gone, or ctx has ended.
func (c *children) await(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		c.running.Wait()
		close(ended)
	}()
	for _, kill := range c.killers {
		time.AfterFunc(exitAllowance, kill)
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
}
