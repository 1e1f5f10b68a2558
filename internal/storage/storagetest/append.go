package storagetest

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
)

// CheckFirstAppendsRace checks, for a number of turns, that exactly one of two appends to a new file succeeds.
func CheckFirstAppendsRace(t *testing.T, store *storage.Store, folder string, turns int) {
	for turn := range turns {
		name := storage.Join(folder, fmt.Sprint(turn))
		var writing, done sync.WaitGroup
		var outcomes [2]error
		writing.Add(len(outcomes))
		for writer := range outcomes {
			done.Go(func() {
				arrive := sync.OnceFunc(writing.Done)
				defer arrive()
				outcomes[writer] = store.Append(t.Context(), name, func(file io.Writer) error {
					_, err := fmt.Fprint(file, writer)
					arrive()
					writing.Wait()
					return err
				})
			})
		}
		done.Wait()
		winner := 0
		if outcomes[0] != nil {
			winner = 1
		}
		got, err := store.ReadFile(t.Context(), name)
		if string(got) != fmt.Sprint(winner) || err != nil || outcomes[winner] != nil ||
			!errors.Is(outcomes[1-winner], storage.ErrConcurrentWriter) {
			t.Fatalf("the appends ended with %v, and the file has %q, %v", outcomes, got, err)
		}
	}
	if entries, err := store.List(t.Context(), folder); len(entries) != turns || err != nil {
		t.Errorf("got %d files, want %d, %v", len(entries), turns, err)
	}
}
