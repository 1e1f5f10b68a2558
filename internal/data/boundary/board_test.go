package boundary

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// Each record of the imagined file has this size, so the first at or after any point is known.
const recordBytes = 70

func markAt(point, size int64) unit.Mark {
	rows := (min(max(point, 0), size) + recordBytes - 1) / recordBytes
	return unit.Mark{Offset: rows * recordBytes, Position: rows + 1, Rows: rows, Sizes: rows * (recordBytes + 1)}
}

// resultOf does a task. Unless that is proven, it has a wrong walk, and the right one only if it is lucky.
func resultOf(task *Task, size int64, isLucky bool) *Result {
	var right, wrong []unit.Mark
	for _, point := range task.Points {
		mark := markAt(point, size)
		if !task.IsProven() { // a walk cannot know what lies before it
			mark.Position, mark.Rows, mark.Sizes = mark.Position+5, mark.Rows+6, mark.Sizes+7
		}
		right, wrong = append(right, mark), append(wrong, unit.Mark{Offset: mark.Offset + 1})
	}
	done := &Result{Segment: task.Segment, IsProven: task.IsProven()}
	if !task.IsProven() {
		done.Walks = append(done.Walks, wrong)
	}
	if task.IsProven() || isLucky {
		done.Walks = append(done.Walks, right)
	}
	return done
}

func rangeOf(size, from, stride int64) unit.Unit {
	return unit.Unit{Path: "file", Size: size, Range: unit.Range{From: from, To: from + stride, Stride: stride}}
}

func TestOnlyWalksThatTheChainReachesGiveMarks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := recordBytes * rapid.Int64Range(2, 300).Draw(t, "records")
		from := rapid.Int64Range(1, size-1).Draw(t, "from")
		board := &Board{SegmentBytes: rapid.Int64Range(20, 3000).Draw(t, "segment")}
		request := Request{Call: Help, Unit: rangeOf(size, from, rapid.Int64Range(1, 4000).Draw(t, "stride"))}
		var open []*Task
		for {
			response, _ := board.Answer(context.Background(), request)
			if entry := response.Entry; entry != nil {
				if entry.Start != markAt(from, size) ||
					entry.End != 0 && entry.End != markAt(request.Unit.Range.To, size).Offset {
					t.Fatalf("got %+v; want %+v", entry, markAt(from, size))
				}
				return
			}
			request.Done = nil
			if response.Task != nil {
				open = append(open, response.Task)
			}
			if response.Task == nil || rapid.Bool().Draw(t, "finishes") {
				at := rapid.IntRange(0, len(open)-1).Draw(t, "task")
				request.Done = resultOf(open[at], size, rapid.Bool().Draw(t, "is lucky"))
				open = append(open[:at], open[at+1:]...)
			}
		}
	})
}

// work does tasks until the board has the entry, and counts them.
func work(t *testing.T, board *Board, request Request) (_ unit.Entry, tasks int) {
	for ; ; tasks++ {
		response, err := board.Answer(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		} else if response.Entry != nil {
			return *response.Entry, tasks
		}
		request.Done = resultOf(response.Task, request.Unit.Size, true)
	}
}

func TestATaskThatIsNotFinishedGoesToAnother(t *testing.T) {
	for leaves, want := range map[bool]time.Duration{true: 0, false: minHold} {
		synctest.Test(t, func(t *testing.T) {
			board, started := &Board{SegmentBytes: 700}, time.Now()
			gone := Request{Unit: rangeOf(7000, 3500, 700), Asker: "gone"}
			if response, _ := board.Answer(t.Context(), gone); response.Task == nil {
				t.Fatal("there is no task")
			}
			if leaves {
				gone.Call = Leave
				_, _ = board.Answer(t.Context(), gone)
			}
			entry, tasks := work(t, board, Request{Unit: gone.Unit, Asker: "other"})
			if entry.Start.Offset != 3500 || tasks != 5 || time.Since(started) != want {
				t.Errorf("got %+v after %d tasks and %v", entry, tasks, time.Since(started))
			}
		})
	}
}

func TestANewBoardTakesAResultOfTheOldOne(t *testing.T) {
	request := Request{Unit: rangeOf(7000, 3500, 700)}
	given, _ := (&Board{SegmentBytes: 700}).Answer(t.Context(), request)
	request.Done = resultOf(given.Task, 7000, true)
	if entry, tasks := work(t, &Board{SegmentBytes: 700}, request); entry.Start.Offset != 3500 || tasks != 4 {
		t.Errorf("got %+v after %d tasks", entry, tasks)
	}
}

func TestMarksAreOfOneVersionAndOneFraming(t *testing.T) {
	board, request := &Board{SegmentBytes: 700}, Request{Unit: rangeOf(7000, 3500, 700)}
	longer, other := request, request
	longer.Unit.Size, other.Framing = 7070, "other"
	for i, each := range []Request{request, longer, other, request} {
		if _, tasks := work(t, board, each); tasks != []int{5, 5, 5, 0}[i] {
			t.Errorf("request %d took %d tasks", i, tasks)
		}
	}
}

func TestTheMarksOfAShuffledTerabyteAreFew(t *testing.T) {
	const size, stride, part = 1 << 40, 400 << 10, 256
	board := new(Board)
	work(t, board, Request{Unit: rangeOf(size/part/recordBytes*recordBytes, size/part/stride*stride-stride, stride)})
	for _, each := range board.chains {
		if each.footprint*part > 48<<20 {
			t.Errorf("they take %d MiB", each.footprint*part>>20)
		}
	}
}

func TestOnlyIdleChainsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := new(Board)
		ask := func(framing string) {
			_, _ = board.Answer(t.Context(), Request{Call: Help, Framing: framing, Unit: rangeOf(4<<40, 1, 1<<20)})
		}
		ask("idle")
		for range 2 {
			ask("used")
			<-time.After(maxIdle - time.Second)
		}
		ask("new")
		if len(board.chains) != 2 || board.find(keyOf("used", rangeOf(4<<40, 1, 1<<20))) == nil {
			t.Errorf("%d chains are left", len(board.chains))
		}
	})
}
