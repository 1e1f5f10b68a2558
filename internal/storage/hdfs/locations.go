package hdfs

import (
	"context"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// maxLocationBytes holds the locations of about 17,000 small files, or of 10 TB in blocks of 128 MiB.
	maxLocationBytes = 32 << 20
	// maxLocationAge is well within the 10 hours for which a block's token lasts by default.
	maxLocationAge = 4 * time.Hour
)

// A locationCache remembers where the blocks of pinned files are, so that opening one again spares the NameNode.
type locationCache struct {
	mu     sync.Mutex
	byName map[string]*locatedFile
	bytes  int
	// pending has a channel for each file that is being located, which is closed afterwards.
	pending map[string]chan struct{}
}

// await returns a version's locations, or else nil and the turn to find them, which lasts until done is called. So the
// many readers that enter a file at once locate it once.
func (c *locationCache) await(
	ctx context.Context, name string, version storage.Version,
) (known *locatedFile, done func(), _ error) {
	c.mu.Lock()
	known, earlier := c.find(name, version), c.pending[name]
	if known == nil && earlier == nil {
		defer c.mu.Unlock()
		return nil, c.takeTurn(name), nil
	}
	c.mu.Unlock()
	if known == nil {
		select {
		case <-earlier:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
		// If that has failed, those who waited do not queue up to fail in turn.
		c.mu.Lock()
		defer c.mu.Unlock()
		known = c.find(name, version)
	}
	return known, func() {}, nil
}

// takeTurn needs the lock.
func (c *locationCache) takeTurn(name string) (done func()) {
	ended := make(chan struct{})
	if c.pending == nil {
		c.pending = map[string]chan struct{}{}
	}
	c.pending[name] = ended
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, name)
		close(ended)
	}
}

// find returns nil unless a version has been located, and those locations have led to no fault. It needs the lock.
func (c *locationCache) find(name string, version storage.Version) *locatedFile {
	file := c.byName[name]
	if file == nil || versionOf(file.status) != version || file.isOutdated.Load() ||
		time.Since(file.since) > maxLocationAge {
		return nil
	}
	return file
}

func (c *locationCache) add(file *locatedFile) {
	bytes := file.blocks.Footprint()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(file.name)
	// Any may go. Epochs come round to each file in turn, so the one that was used longest ago is no better a choice.
	for name := range c.byName {
		if c.bytes+bytes <= maxLocationBytes {
			break
		}
		c.remove(name)
	}
	if c.byName == nil {
		c.byName = map[string]*locatedFile{}
	}
	c.byName[file.name] = file
	c.bytes += bytes
}

// remove needs the lock.
func (c *locationCache) remove(name string) {
	if file := c.byName[name]; file != nil {
		c.bytes -= file.blocks.Footprint()
		delete(c.byName, name)
	}
}
