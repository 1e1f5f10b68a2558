package eventlog

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

var store = local.NewStore()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readNew(t *testing.T, reader *Reader) (events []history.Event) {
	t.Helper()
	if err := reader.ReadNew(t.Context(), func(some []history.Event) { events = append(events, some...) }); err != nil {
		t.Fatal(err)
	}
	return events
}

func line(text string) history.Event {
	return history.Event{
		Time: time.Unix(1, 0).UTC(), Kind: history.Output, Task: jobspec.TaskID{Type: "worker"}, Stream: history.Stdout,
		Text: text,
	}
}

// testdata/v1 was written by a real job. It must open whole in every release.
func TestVersion1OpensWhole(t *testing.T) {
	folder := must(filepath.Abs("../testdata/v1"))
	events := readNew(t, NewReader(store, folder))
	var kinds []history.Kind
	for _, event := range events {
		kinds = append(kinds, event.Kind)
	}
	want := []history.Kind{
		history.JobStarted, history.TaskAllocated, history.TaskReady, history.TaskStarted,
		history.Warning, history.Output, history.TaskEnded, history.JobEnded,
	}
	if diff := cmp.Diff(want, kinds); diff != "" {
		t.Fatal(diff)
	}
	checkNothingIsLost(t, folder, string(must(encodeLines(eventFormat, events))))
}

func checkNothingIsLost(t *testing.T, folder, rewritten string) {
	t.Helper()
	for _, name := range must(filepath.Glob(folder + "/*")) {
		for stored := range strings.Lines(string(must(os.ReadFile(name)))) {
			if !strings.Contains(rewritten, stored) {
				t.Errorf("something of this line was lost: %s", stored)
			}
		}
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	_, err := decodeLines[history.Event](eventFormat, []byte(`{"format":"treadle-history","version":2}`))
	if err == nil || !strings.Contains(err.Error(), "newer Treadle") {
		t.Errorf("got %v", err)
	}
}

func TestFollowersAndStorageSeeTheSameEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder, log := t.TempDir(), NewLog(2)
		archiver, reader := NewArchiver(log, new(history.Series), store, folder, 1<<20), NewReader(store, folder)
		followed := make(chan []history.Event)
		var position history.Position
		for i := range 3 {
			go func() { followed <- must(log.After(t.Context(), position, 1<<20)) }()
			synctest.Wait()
			log.Append(line("<b>\"é\"\n"), history.Event{Kind: history.Notice, Text: fmt.Sprint(i)}, line(""))
			live := <-followed
			if err := archiver.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(live, readNew(t, reader)); diff != "" || len(live) != 3 {
				t.Fatal(len(live), diff)
			}
			position = live[2].Position
		}
		if position != (history.Position{Attempt: 2, Sequence: 9}) {
			t.Errorf("the log ends at %v", position)
		}
	})
}

func TestStoredOutputIsBoundedAndKeepsBothEnds(t *testing.T) {
	const budget = 100 << 10
	folder, log := t.TempDir(), NewLog(1)
	archiver := NewArchiver(log, new(history.Series), store, folder, budget)
	for i := range 2000 {
		log.Append(line(fmt.Sprintf("%04d%0500d", i, 0)))
		if i%100 == 99 {
			log.Append(history.Event{Kind: history.Notice})
			if err := archiver.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	var lines []string
	events := readNew(t, NewReader(store, folder))
	for _, event := range events {
		if event.Kind == history.Output {
			lines = append(lines, event.Text)
		}
	}
	if len(lines)*504 > budget || lines[0][:4] != "0000" || lines[len(lines)-1][:4] != "1999" ||
		len(events)-len(lines) != 20 {
		t.Errorf("%d lines, from %.4s to %.4s, and %d other events are left",
			len(lines), lines[0], lines[len(lines)-1], len(events)-len(lines))
	}
}

func TestOutputInMemoryIsBoundedAndEventsAreKept(t *testing.T) {
	log, big := NewLog(1), line(strings.Repeat("x", 1<<20))
	log.Append(history.Event{Kind: history.JobStarted})
	for range 2 * recentOutputBytes >> 20 {
		log.Append(big)
	}
	events := must(log.After(t.Context(), history.Position{}, 1))
	if len(events) != 2 || events[0].Kind != history.JobStarted || events[1].Sequence < 30 ||
		log.outputBytes > recentOutputBytes {
		t.Errorf("got %d events, with %d bytes held", len(events), log.outputBytes)
	}
}

func TestWhatCouldNotBeWrittenIsWrittenLater(t *testing.T) {
	folder, log := filepath.Join(t.TempDir(), "late"), NewLog(1)
	archiver := NewArchiver(log, new(history.Series), store, folder, 1<<20)
	log.Append(line("kept"))
	if archiver.Flush(t.Context()) == nil {
		t.Fatal("a missing folder was written to")
	}
	_ = os.Mkdir(folder, 0o700)
	if err := archiver.Flush(t.Context()); err != nil || len(readNew(t, NewReader(store, folder))) != 1 {
		t.Errorf("the line was lost: %v", err)
	}
}

func TestALongHistoryIsReadInPartsOrWithoutItsOutput(t *testing.T) {
	folder, log := t.TempDir(), NewLog(1)
	archiver := NewArchiver(log, new(history.Series), store, folder, 1<<20)
	for i := range 4 {
		log.Append(line("before"), history.Event{Kind: history.Notice, Text: fmt.Sprint(i)}, line("after"))
		if err := archiver.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	texts := func(events []history.Event) (all string) {
		for _, event := range events {
			all += event.Text + " "
		}
		return all
	}
	var parts []string
	err := NewReader(store, folder).ReadNew(t.Context(), func(events []history.Event) {
		parts = append(parts, texts(events))
	})
	if diff := cmp.Diff([]string{"before 0 after ", "before 1 after ", "before 2 after ", "before 3 after "},
		parts); diff != "" || err != nil {
		t.Error(err, diff)
	}
	if all, ends := texts(must(ReadEvents(t.Context(), store, folder))),
		texts(must(ReadEnds(t.Context(), store, folder))); all != "0 1 2 3 " || ends != "0 3 " {
		t.Errorf("got %q and %q", all, ends)
	}
}
