package vocabulary

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func add(t *testing.T, to *Store, lines string) Summary {
	t.Helper()
	summary, err := to.Add(Request{HasIntegers: true, OOV: 1}, Lines(strings.NewReader(lines), true))
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func placesOf(t *testing.T, in *Store, digest string, values ...int64) []int64 {
	t.Helper()
	table, done, err := in.Use(digest)
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	places := make([]int64, len(values))
	table.FindIntegers(places, values)
	return places
}

func TestAVocabularyIsKeptOnce(t *testing.T) {
	var store Store
	defer store.Close()
	first := add(t, &store, "7\n0\n-3\n")
	table, end := store.entries[first.Digest].table.Value(), store.end
	if _, err := store.Add(Request{}, Lines(strings.NewReader("a\na\n"), false)); err == nil {
		t.Error("a repeated token was accepted")
	}
	again := add(t, &store, "-1\r\n 007\r\n0\r\n-3")
	stored, err := store.spool.Stat()
	if again != first || err != nil || stored.Size() != end || store.entries[first.Digest].table.Value() != table {
		t.Errorf("got %v after %v, and a spool of %d bytes after %d: %v", again, first, stored.Size(), end, err)
	}
	if _, _, err := store.Use("other"); !errors.Is(err, ErrUnknown) {
		t.Errorf("an unknown digest gave %v", err)
	}
}

func TestAnIdleTableIsFreedAndBuiltAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store Store
		defer store.Close()
		add(t, &store, "1\n2\n")
		digest := add(t, &store, "7\n0\n-3\n").Digest
		isHeldAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			runtime.GC()
			return store.entries[digest].table.Value() != nil
		}
		if !isHeldAfter(keptIdle-time.Second) || isHeldAfter(2*time.Second) {
			t.Error("the table was not kept for just the idle time")
		}
		if got := placesOf(t, &store, digest, -3, 7, 1, 0); !slices.Equal(got, []int64{2, 0, Unknown, 1}) {
			t.Errorf("got the places %v", got)
		}
	})
}

// The table is as full as any gets, so searches run on and wrap around.
func TestADenseTableFindsEveryToken(t *testing.T) {
	const tokens = 400_000
	var store Store
	defer store.Close()
	var lines strings.Builder
	var values []int64
	for i := range int64(tokens) {
		fmt.Fprintln(&lines, i<<33)
		values = append(values, i<<33, i<<33+1)
	}
	for i, place := range placesOf(t, &store, add(t, &store, lines.String()).Digest, values...) {
		if want := []int64{int64(i / 2), Unknown}[i%2]; place != want {
			t.Fatalf("%d has the place %d, not %d", values[i], place, want)
		}
	}
}
