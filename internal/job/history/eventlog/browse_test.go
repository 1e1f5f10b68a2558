package eventlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
)

func textsOf(lines []history.Event) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

func pageBackwards(t *testing.T, browser *Browser, query Query) (lines []history.Event) {
	t.Helper()
	for {
		excerpt := must(browser.Read(t.Context(), query))
		lines = append(excerpt.Lines, lines...)
		if !excerpt.HasEarlier {
			return lines
		}
		query.Before = lines[0].Position
	}
}

func TestPagesOfOutputAddUpAcrossAttemptsAndMemory(t *testing.T) {
	folder := t.TempDir()
	var log *Log
	var all []history.Event
	for attempt := 1; attempt <= 2; attempt++ {
		log = NewLog(attempt)
		archiver := NewArchiver(log, new(history.Series), store, folder, 1<<20)
		for i := range 95 {
			next := history.Event{
				Kind:   history.Output,
				Task:   worker(i % 3),
				Stream: []string{history.Stdout, history.Stderr}[i%2],
				Text:   fmt.Sprintf("Line %d.%d", attempt, i),
			}
			all = append(all, next)
			if i%10 == 0 {
				log.Append(history.Event{Kind: history.Notice})
			}
			log.Append(next)
			if i%20 == 14 && (attempt == 1 || i < 60) {
				if err := archiver.Flush(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	browser := NewBrowser(store, folder, log)
	for _, query := range []Query{
		{Lines: 7}, {Lines: 1000}, {Lines: 3, Task: "worker:1", Stream: history.Stderr},
		{Lines: 2, Task: "worker", Text: "lINE 1.4"},
	} {
		want := slices.DeleteFunc(slices.Clone(all), func(e history.Event) bool {
			return query.Stream != "" && (e.Stream != history.Stderr || e.Task != worker(1)) ||
				query.Text != "" && !strings.HasPrefix(e.Text, "Line 1.4")
		})
		if diff := cmp.Diff(textsOf(want), textsOf(pageBackwards(t, browser, query))); diff != "" {
			t.Errorf("%+v: %s", query, diff)
		}
	}

	end := must(browser.Read(t.Context(), Query{Lines: 1, Task: "ps"})).End
	log.Append(line("new"))
	if got := textsOf(must(browser.Read(t.Context(), Query{Lines: 9, After: end})).Lines); !slices.Equal(got,
		[]string{"new"}) {
		t.Errorf("got %q", got)
	}
}

func TestDeletedOutputIsCounted(t *testing.T) {
	folder, log := t.TempDir(), NewLog(1)
	archiver := NewArchiver(log, new(history.Series), store, folder, 20<<10)
	for i := range 1000 {
		log.Append(line("text"))
		if i%20 == 19 {
			log.Append(history.Event{Kind: history.Notice})
			if err := archiver.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	lines := pageBackwards(t, NewBrowser(store, folder, nil), Query{Lines: 20})
	notes := textsOf(slices.DeleteFunc(slices.Clone(lines), func(e history.Event) bool {
		return e.Kind == history.Output
	}))
	if len(notes) != 1 ||
		!strings.HasPrefix(notes[0], fmt.Sprintf("%d lines of output did not fit", 1000-len(lines)+1)) {
		t.Errorf("%d lines have %q", len(lines), notes)
	}
}

func TestAKnownSecretReachesOnlyFollowers(t *testing.T) {
	folder, log := t.TempDir(), NewLog(1)
	log.Hide(strings.NewReplacer("sesame", "***"))
	log.Append(line("open sesame"),
		history.Event{
			Kind: history.JobEnded, Text: "sesame", Advice: "sesame", Exit: &history.Exit{Stderr: []string{"sesame"}},
		})
	if err := NewArchiver(log, new(history.Series), store, folder, 1<<20).Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	count := func(events []history.Event) int {
		return strings.Count(string(must(encodeLines(eventFormat, events))), "sesame")
	}
	browser := NewBrowser(store, folder, log)
	shown := slices.Concat(readNew(t, NewReader(store, folder)), log.PublicEvents(),
		pageBackwards(t, browser, Query{Lines: 9}))
	if len(shown) != 4 || count(shown) > 0 || len(pageBackwards(t, browser, Query{Lines: 9, Text: "sesa"})) > 0 {
		t.Errorf("got %+v", shown)
	}
	if followed := must(log.After(t.Context(), history.Position{}, 1<<20)); count(followed) != 4 {
		t.Errorf("a follower got %+v", followed)
	}
}
