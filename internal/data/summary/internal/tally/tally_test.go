package tally

import (
	"bufio"
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomKey has long common starts, zeros at the end, and keys that are the start of others.
func randomKey(random *rand.Rand) string {
	key := strings.Repeat("p", []int{0, 6, 7, 14, 300}[random.IntN(5)])
	for range random.IntN(12) {
		key += []string{"\x00", "a", "\xff"}[random.IntN(3)]
	}
	return key
}

func TestCountsAreThoseOfAMapWhateverTheMemory(t *testing.T) {
	for _, memory := range []int{1, 16 << 10, 32 << 20} {
		random, folder, want := rand.New(rand.NewPCG(1, uint64(memory))), t.TempDir(), map[string]int64{}
		own, other := New(folder, nil), New(folder, nil)
		for _, counter := range []*Counter{own.NewCounter(memory), own.NewCounter(memory), other.NewCounter(memory)} {
			for range min(1000+memory, 40_000) {
				key, count := randomKey(random), 1+random.Int64N(3)<<33
				want[key] += count
				must(t, counter.Add(t.Context(), []byte(key), count))
			}
			must(t, counter.Flush(t.Context()))
			if size := cap(counter.entries) + slotBytes*len(counter.slots); size > max(memory, 2<<10) {
				t.Errorf("a counter of %d bytes has grown to %d", memory, size)
			}
		}
		var sent bytes.Buffer
		must(t, other.Write(t.Context(), &sent))
		cut := bufio.NewReader(bytes.NewReader(sent.Bytes()[:sent.Len()-1]))
		if err := own.Read(t.Context(), cut); !errors.Is(err, errDamaged) {
			t.Errorf("a run without its end gives %v", err)
		}
		must(t, own.Read(t.Context(), bufio.NewReader(&sent)))

		left := slices.Sorted(maps.Keys(want))
		must(t, own.Each(t.Context(), func(key []byte, count int64) error {
			if next := left[len(left)-1]; string(key) != next || count != want[next] {
				t.Fatalf("got %q %d times, want %q %d times", key, count, next, want[next])
			}
			left = left[:len(left)-1]
			return nil
		}))
		names, err := os.ReadDir(folder)
		if len(left) > 0 || len(names) > 0 || err != nil {
			t.Errorf("%d keys are lost, and the folder has %v (%v)", len(left), names, err)
		}
		own.Close()
		other.Close()
	}
}

func TestOnlyLargeRunsNeedTheDisk(t *testing.T) {
	counts := New(filepath.Join(t.TempDir(), "absent"), nil)
	defer counts.Close()
	counter := counts.NewCounter(1 << 20)
	must(t, counter.Add(t.Context(), []byte("small"), 1))
	must(t, counter.Flush(t.Context()))
	must(t, counter.Add(t.Context(), make([]byte, inMemoryBytes), 1))
	err := counter.Flush(t.Context())
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "cannot spill") {
		t.Errorf("got %v", err)
	}
}
