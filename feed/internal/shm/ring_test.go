package shm

import (
	"context"
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSlotsComeBackInAnyOrderAndOnlyOnce(t *testing.T) {
	ring := must(New(MinSlots, 0))
	defer ring.Close() //nolint:errcheck // not under test
	for range MinSlots {
		ring.Lend(must(ring.Acquire(t.Context())))
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ring.Acquire(impatient); !errors.Is(err, context.Canceled) {
		t.Errorf("a full ring gave %v", err)
	}
	if err := ring.Return(2); err != nil {
		t.Fatal(err)
	}
	for _, index := range []int{2, -1, MinSlots} {
		if ring.Return(index) == nil {
			t.Errorf("slot %d was taken back", index)
		}
	}
	if slot := must(ring.Acquire(t.Context())); slot.Index != 2 {
		t.Errorf("got slot %d", slot.Index)
	}
}

func TestContentSurvivesGrowthAndTheProducer(t *testing.T) {
	ring := must(New(MinSlots, 0))
	slot := must(ring.Acquire(t.Context()))
	copy(must(slot.Reserve(100)), "start")
	copy(must(slot.Reserve(1 << 20))[1<<20-3:], "end")
	if unix.Ftruncate(ring.Descriptor(), 0) == nil {
		t.Error("a consumer could shrink the ring")
	}
	seen := must(unix.Mmap(ring.Descriptor(), int64(slot.Index+1)*slotStride, ring.Lend(slot), unix.PROT_READ,
		unix.MAP_SHARED))
	if err := ring.Close(); err != nil {
		t.Fatal(err)
	}
	if got := string(seen[:5]) + string(seen[1<<20-3:1<<20]); got != "startend" {
		t.Errorf("got %q", got)
	}
}
