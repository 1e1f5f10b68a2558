// Package shm is the producer's half of the shared-memory ring.
//
// The ring is one sparse memfd, so it has no name to leak and nothing to clean up:
//
//	0                  the consumer's counters
//	(i+1) × 4 GiB      slot i, which takes only the memory that has been written
//
// A slot's cycle is Acquire, fill, Lend, Return. Slots change hands through a socket, whose system
// calls order the memory accesses of both sides, and they come back in any order.
package shm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are wire format, shared with python/native/client.c.
const (
	slotStride = 1 << 32
	// MinSlots lets a plain tf.data loop hold its four batches, beside the two that are never lent.
	MinSlots = 6
	// MaxSlots is well above the usual depth of prefetching, beyond which batches are copied.
	MaxSlots = 32
)

// Counters are written by the consumer.
type Counters struct {
	Batches, CopiedBatches, Rows, FillerRows, WaitNanoseconds atomic.Uint64
	// Passed is how many batches the consumer had taken when it last asked for one.
	Passed atomic.Uint64
	// IsReplaced is written by the service. It makes the consumer fail, whatever batches it has been sent.
	IsReplaced atomic.Uint64
}

// Ring is safe for concurrent use, apart from Close.
type Ring struct {
	descriptor int
	header     []byte
	slots      []Slot

	available chan struct{}
	mu        sync.Mutex
	// free is a stack: a consumer that keeps up makes do with a few slots that are still in cache.
	free     []*Slot
	heldBack int
}

// Slot is the memory of one batch.
type Slot struct {
	Index int

	descriptor int
	memory     []byte
	lent       bool // guarded by the ring's mutex
}

// New creates a ring of MinSlots to MaxSlots slots, of which some are held back until Widen.
func New(slots, heldBack int) (*Ring, error) {
	descriptor, err := unix.MemfdCreate("treadle-ring", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("cannot create the ring: %w", err)
	}
	ring := &Ring{
		descriptor: descriptor, slots: make([]Slot, slots), available: make(chan struct{}, slots), heldBack: heldBack,
	}
	err = unix.Ftruncate(descriptor, int64(slots+1)*slotStride)
	if errors.Is(err, unix.EFBIG) {
		err = errors.New("it is a large sparse file, which the limit on file size forbids; lift `ulimit -f`")
	}
	if err == nil {
		// A file that shrank would kill its producer with SIGBUS.
		_, err = unix.FcntlInt(uintptr(descriptor), unix.F_ADD_SEALS,
			unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err == nil {
		ring.header, err = unix.Mmap(descriptor, 0, int(unsafe.Sizeof(Counters{})),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot create the ring: %w", err), unix.Close(descriptor))
	}
	for i := slots - 1; i >= 0; i-- {
		ring.slots[i] = Slot{Index: i, descriptor: descriptor}
		ring.free = append(ring.free, &ring.slots[i])
		if i >= heldBack {
			ring.available <- struct{}{}
		}
	}
	return ring, nil
}

// Widen puts one more slot to use, if any is held back.
func (r *Ring) Widen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.heldBack > 0 {
		r.heldBack--
		r.available <- struct{}{}
	}
}

// Descriptor is what the consumer maps.
func (r *Ring) Descriptor() int { return r.descriptor }

// Slots is the number of slots.
func (r *Ring) Slots() int { return len(r.slots) }

// Counters can be read until Close.
func (r *Ring) Counters() *Counters { return (*Counters)(unsafe.Pointer(&r.header[0])) }

// Acquire waits for a free slot.
func (r *Ring) Acquire(ctx context.Context) (*Slot, error) {
	select {
	case <-r.available:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	slot := r.free[len(r.free)-1]
	r.free = r.free[:len(r.free)-1]
	return slot, nil
}

// Lend hands an acquired slot to the consumer, and returns how many bytes of it to map.
func (r *Ring) Lend(slot *Slot) (mapped int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	slot.lent = true
	return len(slot.memory)
}

// Return takes back a slot that the consumer names.
func (r *Ring) Return(index int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if index < 0 || index >= len(r.slots) || !r.slots[index].lent {
		return fmt.Errorf("the consumer returned slot %d, which it does not hold", index)
	}
	r.slots[index].lent = false
	r.free = append(r.free, &r.slots[index])
	r.available <- struct{}{}
	return nil
}

// Close lets go of the ring. What the consumer has mapped stays intact.
func (r *Ring) Close() error {
	failures := []error{unix.Munmap(r.header), unix.Close(r.descriptor)}
	for i := range r.slots {
		failures = append(failures, r.slots[i].unmap())
	}
	return errors.Join(failures...)
}

// Reserve returns at least size bytes of the slot. The content survives a later call, but the
// slice that an earlier call returned does not.
func (s *Slot) Reserve(size int) ([]byte, error) {
	if size <= len(s.memory) {
		return s.memory, nil
	}
	if size > slotStride {
		return nil, fmt.Errorf("a batch of %d bytes does not fit in a slot", size)
	}
	if s.memory != nil {
		size = min(size+size/8, slotStride) // a batch that grows once will grow again
	}
	if err := s.unmap(); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(s.descriptor, int64(s.Index+1)*slotStride, size,
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, fmt.Errorf("cannot map %d bytes for a batch: %w", size, err)
	}
	s.memory = memory
	return memory, nil
}

func (s *Slot) unmap() error {
	memory := s.memory
	s.memory = nil
	if memory == nil {
		return nil
	}
	return unix.Munmap(memory)
}
