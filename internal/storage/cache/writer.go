package cache

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queuedExtents bounds the memory of the bytes that wait to be written, to 8 MiB.
	queuedExtents = 32
	// Readers may wait for the disk for firstPatience, and then for one part in patienceParts of the time.
	firstPatience, patienceParts = time.Second, 20
	// A write that takes slowWrite has waited for the disk. A quicker one has only been copied to the page cache.
	slowWrite = 10 * time.Millisecond
	// The disk's free space is looked at after so many bytes, and at this interval. That is short, since a script
	// which saves a checkpoint may take the rest of a small disk within a second.
	checkedBytes, checkInterval = 8 << 20, 250 * time.Millisecond
)

var plainBuffers = sync.Pool{New: func() any { return new([maxExtentBytes]byte) }}

// A writer encrypts and writes in the background, so that a reader pays for one copy and never waits long for the disk.
type writer struct {
	cache   *Cache
	queue   chan addition
	stopped chan struct{}
	began   time.Time
	// stalled is the nanoseconds that slow writes have taken.
	stalled atomic.Int64
	// waited is how long readers have waited for those. The one that is counting holds waiting.
	waiting sync.Mutex
	waited  time.Duration
	// isDiskFull keeps readers from copying what would be refused.
	isDiskFull atomic.Bool
	// allowance is how much may be written before the disk is looked at again.
	allowance int64
}

// An addition is bytes of a file, or else a request to be told when all before it have been written.
type addition struct {
	to      *dataset
	file    digest
	offset  int64
	buffer  *[maxExtentBytes]byte
	size    int
	flushed chan struct{}
}

func startWriter(of *Cache) *writer {
	w := &writer{cache: of, queue: make(chan addition, queuedExtents), stopped: make(chan struct{}), began: time.Now()}
	go w.run()
	return w
}

// stop does not wait, since a failing disk may never answer.
func (w *writer) stop() { close(w.stopped) }

// add queues a copy of some bytes. It returns false if the disk is too far behind to take them.
func (w *writer) add(to *dataset, file digest, offset int64, data []byte) (isInTime bool) {
	for len(data) > 0 {
		next := addition{to: to, file: file, offset: offset, buffer: plainBuffers.Get().(*[maxExtentBytes]byte)}
		next.size = copy(next.buffer[:min(maxExtentBytes, regionEnd(offset)-offset)], data)
		if !w.enqueue(next) {
			plainBuffers.Put(next.buffer)
			return false
		}
		offset, data = offset+int64(next.size), data[next.size:]
	}
	return true
}

func (w *writer) enqueue(next addition) (isInTime bool) {
	select {
	case w.queue <- next:
		return true
	default:
	}
	return w.await(func(timeout <-chan time.Time) bool { return w.send(next, timeout) })
}

// await runs a wait for the writer, unless readers have waited too long already.
func (w *writer) await(wait func(timeout <-chan time.Time) (isInTime bool)) (isInTime bool) {
	// Readers that wait side by side hold the feed up only once.
	w.waiting.Lock()
	defer w.waiting.Unlock()
	started, stalled := time.Now(), w.stalled.Load()
	if w.waited >= firstPatience+started.Sub(w.began)/patienceParts {
		return false
	}
	if !wait(time.After(firstPatience)) {
		w.waited += time.Since(started)
		return false
	}
	// Any other wait was for a processor, which the feed was using meanwhile.
	w.waited += min(time.Since(started), time.Duration(w.stalled.Load()-stalled))
	return true
}

func (w *writer) send(next addition, timeout <-chan time.Time) (isInTime bool) {
	select {
	case w.queue <- next:
		return true
	case <-timeout:
	case <-w.stopped:
	}
	return false
}

// flush waits, for a limited time, until what has been added can be found.
func (w *writer) flush() {
	w.await(func(timeout <-chan time.Time) bool {
		flushed := make(chan struct{})
		if !w.send(addition{flushed: flushed}, timeout) {
			return false
		}
		select {
		case <-flushed:
			return true
		case <-timeout:
		case <-w.stopped:
		}
		return false
	})
}

func (w *writer) run() {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case next := <-w.queue:
			if next.flushed != nil {
				close(next.flushed)
				continue
			}
			started := time.Now()
			w.write(next)
			if took := time.Since(started); took >= slowWrite {
				w.stalled.Add(int64(took))
			}
			plainBuffers.Put(next.buffer)
		case <-ticker.C:
			if w.cache.isInUse() || w.isDiskFull.Load() {
				w.checkDisk()
			}
		case <-w.stopped:
			return
		}
	}
}

// checkDisk renews the allowance. Other processes write to the disk too, so it is only a small part of the room.
func (w *writer) checkDisk() {
	room, err := w.cache.disk.room()
	w.allowance = min(room/maxSiblings, checkedBytes)
	w.isDiskFull.Store(room < int64(len(sealedBuffer{})))
	if err != nil {
		w.cache.turnOff(err)
	} else if w.isDiskFull.Load() {
		w.cache.warn(fmt.Sprintf("the cache in %s takes no more, since its disk is %.0f%% full; "+
			"the rest is read from storage", w.cache.config.Folder, 100*(w.cache.disk.limit-growingMargin)))
	}
}

func (w *writer) write(next addition) {
	for _, gap := range w.cache.gaps(next.to, next.file, next.offset, next.offset+int64(next.size)) {
		if w.allowance < sealedSize(gap.Size) {
			w.checkDisk()
		}
		if !w.cache.admits(gap.Size) {
			return
		}
		to, err := w.cache.logOf(next.to)
		if err != nil {
			w.cache.turnOff(err)
		}
		if to == nil {
			return
		}
		added, err := to.append(next.file, gap.Offset, next.buffer[gap.Offset-next.offset:][:gap.Size])
		if err != nil {
			w.cache.fail(next.to, to, err)
			return
		}
		w.allowance -= sealedSize(gap.Size)
		w.cache.record(next.to, to, next.file, added)
	}
}

func (c *Cache) isInUse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stored > 0
}

// admits says whether there is room for so many bytes, and counts them as refused if not.
func (c *Cache) admits(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasRoom := !c.isFull() && c.indexed < maxIndexBytes && !c.writer.isDiskFull.Load()
	if !hasRoom {
		c.refused += size
	}
	return hasRoom && !c.isOff
}

// isAtSize says that bytes have been refused for the sake of the stated size.
func (c *Cache) isAtSize() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refused > 0 && c.isFull() && !c.isOff
}

// isFull leaves no room for short extents, whose use would keep an outdated dataset alive. It is called under the lock.
func (c *Cache) isFull() bool { return c.stored+int64(len(sealedBuffer{})) > c.config.Bytes }

// logOf makes a dataset's log if need be. It returns nil if the dataset is not to be written.
func (c *Cache) logOf(of *dataset) (*log, error) {
	c.mu.Lock()
	known := of.log
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}
	file, err := c.disk.create()
	if err != nil {
		return nil, err
	}
	var salt digest
	_, _ = rand.Read(salt[:]) // it never fails
	made, err := c.newLog(file, salt)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isOff || c.datasets[of.name] != of {
		return nil, file.Close()
	}
	of.log, of.regions = made, map[region][]extent{}
	return made, nil
}

// fail turns the cache off for an error of a log, unless that is a sibling's or has been discarded.
func (c *Cache) fail(of *dataset, failed *log, cause error) {
	c.mu.Lock()
	isInUse := of.log == failed
	c.mu.Unlock()
	if isInUse {
		c.turnOff(cause)
	}
}
