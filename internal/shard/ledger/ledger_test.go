package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

var store = local.NewStore()

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, folder string) *Ledger {
	t.Helper()
	l, err := Open(t.Context(), store, folder, rand.Text())
	must(t, err)
	must(t, l.Begin(t.Context(), nil, l.Output(), ""))
	return l
}

func describe(l *Ledger) string {
	var pieces []string
	for _, piece := range l.Unfinished() {
		pieces = append(pieces, fmt.Sprint(piece.Path, "#", piece.Index, "=", piece.Number()))
	}
	return fmt.Sprint(len(l.files), " files, next ", l.Next(), ", output ", l.Output(), ", ", pieces)
}

func TestWhatIsStoredIsWhatWasInMemory(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		folder := t.TempDir()
		stored, model := begin(t, folder), InMemory()
		var pieces []unit.Piece
		r.Repeat(map[string]func(*rapid.T){
			"admit": func(r *rapid.T) {
				cut := unit.Cut{
					Path:   rapid.StringMatching(`[a-d"\n]`).Draw(r, "path"),
					First:  stored.Next(),
					Pieces: rapid.IntRange(1, 3).Draw(r, "pieces"),
				}
				pieces = append(pieces, unit.Piece{Cut: cut, Index: cut.Pieces - 1})
				must(r, errors.Join(stored.Admit(t.Context(), []unit.Cut{cut}),
					model.Admit(t.Context(), []unit.Cut{cut})))
			},
			"finish": func(r *rapid.T) {
				numbers := []int{rapid.IntRange(0, stored.Next()).Draw(r, "number")}
				must(r, errors.Join(stored.Finish(t.Context(), numbers), model.Finish(t.Context(), numbers)))
			},
			"reopen": func(r *rapid.T) {
				last := pieces[max(len(pieces)-2, 0):]
				must(r, errors.Join(stored.Reopen(t.Context(), last), model.Reopen(t.Context(), last)))
			},
			"restart": func(r *rapid.T) {
				stored = begin(t, folder)
				if describe(stored) != describe(model) {
					r.Fatalf("got %s, want %s", describe(stored), describe(model))
				}
			},
		})
	})
}

func TestALongJobKeepsFewSegmentsAndForgetsWhatHasLongGone(t *testing.T) {
	folder := t.TempDir()
	l := begin(t, folder)
	must(t, l.Admit(t.Context(), []unit.Cut{
		{Path: "present", Pieces: 1}, {Path: "unfinished", First: 1, Pieces: 1}, {Path: "gone", First: 2, Pieces: 1},
	}))
	must(t, l.Finish(t.Context(), []int{0, 2}))
	l.Forget(time.Now().Add(goneFileRetention/2), nil)
	if len(l.files) != 3 {
		t.Errorf("it has forgotten too soon: %s", describe(l))
	}
	l.Forget(time.Now().Add(2*goneFileRetention), map[string]bool{"present": true})
	for range 2*manySegments + 5 {
		must(t, l.Finish(t.Context(), []int{0}))
	}
	if files, _ := os.ReadDir(folder); len(files) > 10 {
		t.Errorf("%d segments are left", len(files))
	}
	if got, want := describe(begin(t, folder)), "2 files, next 3, output , [unfinished#0=1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheLaterJobKeepsTheLedger(t *testing.T) {
	folder := t.TempDir()
	earlier := begin(t, folder)
	must(t, earlier.Admit(t.Context(), []unit.Cut{{Path: "a", Pieces: 1}}))
	later := begin(t, folder)
	if err := earlier.Admit(t.Context(), []unit.Cut{{Path: "b", First: 1, Pieces: 1}}); !errors.Is(err, ErrTakenOver) {
		t.Errorf("got %v", err)
	}
	must(t, later.Admit(t.Context(), []unit.Cut{{Path: "c", First: 1, Pieces: 1}}))
	if got, want := describe(begin(t, folder)), "2 files, next 2, output , [a#0=0 c#0=1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARetryCannotTakeALedgerBack(t *testing.T) {
	folder := t.TempDir()
	for i, job := range []string{"old", "old", "new", "old", "new"} {
		l, err := Open(t.Context(), store, folder, job)
		if errors.Is(err, ErrTakenOver) != (i == 3) {
			t.Fatalf("opening %d: %v", i, err)
		} else if err == nil {
			must(t, l.Begin(t.Context(), nil, "", ""))
		}
	}
}

func copyOfVersion1(t *testing.T) string {
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("testdata/version-1")))
	return folder
}

func TestVersion1StillOpens(t *testing.T) {
	l := begin(t, copyOfVersion1(t))
	if got, want := describe(l),
		"3 files, next 9, output hdfs://cluster/out, [/in/b#1=4 /in/b#2=5 /in/c#0=8]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if cut, _ := l.Lookup("/in/b"); fmt.Sprint(cut) != "{/in/b [] 300000 1790000001500 3 3 100000 true {0 0 0}}" {
		t.Errorf("got %v", cut)
	}
}

func TestALedgerThatCannotBeReadWholeIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(string) string{
		"is damaged": func(content string) string { return content[:len(content)-9] },
		"later release": func(content string) string {
			return strings.Replace(content, `"version":1`, `"version":2`, 1)
		},
		"has lost its": nil,
	} {
		folder := copyOfVersion1(t)
		whole, _ := filepath.Glob(folder + "/*" + wholeKind)
		content, err := os.ReadFile(whole[0])
		must(t, errors.Join(err, os.Remove(whole[0])))
		if spoil != nil {
			must(t, os.WriteFile(whole[0], []byte(spoil(string(content))), 0o644))
		}
		if _, err := Open(t.Context(), store, folder, "job"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
