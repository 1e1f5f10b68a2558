package hdfs

import (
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
}

// find returns nil unless a version of a file has been located, and those locations have led to no fault.
func (c *locationCache) find(name string, version storage.Version) *locatedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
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
