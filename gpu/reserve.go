package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	retryPause = 50 * time.Millisecond
	// Tasks that start together get in each other's way for a moment, which is not worth a warning.
	quietAttempts = 5
)

// reserve locks count devices of the pool, the least used first. While it waits it holds none, so
// two tasks cannot each keep half of what the other needs.
func reserve(ctx context.Context, pool []reading, count int, warn func(string, ...any)) ([]Device, []*lock, error) {
	pool = slices.Clone(pool)
	slices.SortStableFunc(pool, func(a, b reading) int { return cmp.Compare(a.Processes, b.Processes) })
	for attempt := 0; ; attempt++ {
		chosen, locks, held, err := lockSome(pool, count)
		if len(chosen) == count {
			devices := make([]Device, count)
			for i, device := range chosen {
				devices[i] = device.Device
				// After a wait, the processes that were seen may be those of the last holder.
				if device.Processes > 0 && attempt == 0 {
					warn("it got %s, on which another program is computing; no idle GPU was free", device.UUID)
				}
			}
			return devices, locks, nil
		}
		releaseAll(locks)
		if err != nil {
			return nil, nil, err
		}
		if attempt == quietAttempts {
			warn("it is waiting for %s: %s", gpus(count), describeHolders(held))
		}
		select {
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("waiting for %s (%s): %w",
				gpus(count), describeHolders(held), context.Cause(ctx))
		case <-time.After(retryPause + rand.N(retryPause)): // The jitter keeps tasks from colliding again.
		}
	}
}

func lockSome(pool []reading, count int) (chosen []reading, locks []*lock, held []string, err error) {
	for _, device := range pool {
		if len(chosen) == count {
			break
		}
		switch taken, err := tryLock(device.UUID); {
		case err == nil:
			chosen, locks = append(chosen, device), append(locks, taken)
		case errors.Is(err, errHeld):
			held = append(held, device.UUID)
		default:
			return chosen, locks, held, fmt.Errorf("locking %s: %w", device.UUID, err)
		}
	}
	return chosen, locks, held, nil
}

func describeHolders(uuids []string) string {
	clauses := make([]string, len(uuids))
	for i, uuid := range uuids {
		clauses[i] = holderOf(uuid) + " holds " + uuid
	}
	return strings.Join(clauses, ", ")
}
