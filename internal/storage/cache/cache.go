// Package cache keeps the bytes that a feed has read of remote files on the node's disk, for its later epochs.
//
//	View.OpenAt ─► stream ─┬─► this task's log ◄── writer ◄──┐
//	                       ├─► a sibling's log               │
//	                       └─► storage.File ─────────────────┘
//
// It keeps exactly the bytes that were read, so it knows nothing of formats and never fetches more. They are appended
// to a log, which is an encrypted file without a name (log.go). The kernel frees that however the process ends. The
// index is in memory. A job's tasks on one node are siblings, and read each other's logs (siblings.go).
//
// A full cache keeps what it has. Epochs are cyclic, so any policy that made room for the latest bytes would drop each
// byte just before its next use. Only a dataset that is no longer read gives way (dataset.go).
//
// Whatever goes wrong here, the read goes on from storage. Start reading at [View].
package cache

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/storage"
)

// maxIndexBytes bounds the memory of the index. It is enough for about 250 GB, or for 400,000 small files.
const maxIndexBytes = 64 << 20

// Config says where a cache is, and how large it may get.
type Config struct {
	Folder string
	Bytes  int64
	// DiskLimit is how full the disk may get, or 0 if nothing else watches that.
	DiskLimit float64
	// Secret is the same for siblings, and known to nobody else. Without one the cache is not shared.
	Secret []byte
	// SizeSetting names what sets Bytes.
	SizeSetting string
	// Warn is called once at most.
	Warn func(message string)
}

// A Cache is one process's. It is safe for concurrent use.
type Cache struct {
	config Config
	secret []byte
	disk   disk
	writer *writer
	// server is nil unless the cache is shared.
	server *server
	warned sync.Once
	// isDiskSlow says that the writer has once been too far behind.
	isDiskSlow atomic.Bool

	mu       sync.Mutex
	datasets map[digest]*dataset
	// clock orders the uses of datasets, and refused counts the bytes for which there has been no room.
	clock, refused int64
	// stored is what the logs take on disk, and indexed what their indexes take in memory.
	stored, indexed int64
	isOff           bool
}

// New returns a cache that must be closed. It takes no disk space until something is added.
func New(config Config) *Cache { return newOn(newDisk(config), config) }

func newOn(disk disk, config Config) *Cache {
	c := &Cache{config: config, secret: config.Secret, disk: disk, datasets: map[digest]*dataset{}}
	if c.secret == nil {
		c.secret = []byte(rand.Text())
	} else {
		c.server = listen(c)
	}
	c.writer = startWriter(c)
	return c
}

// Close frees the disk space.
func (c *Cache) Close() {
	c.turnOff(nil)
	c.server.close()
	c.writer.stop()
}

// turnOff drops all that is cached, for good. The cause is nil if the user need not know.
func (c *Cache) turnOff(cause error) {
	c.mu.Lock()
	wasOff := c.isOff
	c.isOff = true
	for _, each := range c.datasets {
		c.clear(each)
	}
	c.mu.Unlock()
	if cause != nil && !wasOff {
		c.warn(fmt.Sprintf("the cache in %s is off, and files are read from storage: %v", c.config.Folder, cause))
	}
}

func (c *Cache) warn(message string) { c.warned.Do(func() { c.config.Warn(message) }) }

func (c *Cache) warnOfSize() {
	c.warn(fmt.Sprintf("the cache is full at %s, so the rest is read from storage in each epoch; %s sets its size",
		humanize.IBytes(uint64(c.config.Bytes)), c.config.SizeSetting))
}

// A digest names a dataset or a version of a file, and tells nothing to those who lack the secret.
type digest [16]byte

func (c *Cache) derive(purpose string, values ...any) []byte {
	hash := hmac.New(sha256.New, c.secret)
	_, _ = fmt.Fprintf(hash, "%s %#v", purpose, values) // a hash never fails
	return hash.Sum(nil)
}

func (c *Cache) digestOf(path string, version storage.Version) digest {
	return digest(c.derive("file", path, version))
}
