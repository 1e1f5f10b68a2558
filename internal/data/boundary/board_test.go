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

func boundaryAt(point, size int64) unit.Boundary {
	rows := (min(max(point, 0), size) + recordBytes - 1) / recordBytes
	return unit.Boundary{Offset: rows * recordBytes, Position: rows + 1, Rows: rows, Sizes: rows * (recordBytes + 1)}
}

// resultOf frames a segment. Unless that is proven, it has a wrong walk, and the right one only if it is lucky.
func resultOf(segment *Segment, size int64, isLucky bool) *Result {
	var right, wrong []unit.Boundary
	for _, point := range segment.Points {
		boundary := boundaryAt(point, size)
		if !segment.IsProven() { // a walk cannot know what lies before it
			boundary.Position, boundary.Rows, boundary.Sizes = boundary.Position+5, boundary.Rows+6, boundary.Sizes+7
		}
		right, wrong = append(right, boundary), append(wrong, unit.Boundary{Offset: boundary.Offset + 1})
	}
	done := &Result{Segment: segment.Index, IsProven: segment.IsProven()}
	if !segment.IsProven() {
		done.Walks = append(done.Walks, wrong)
	}
	if segment.IsProven() || isLucky {
		done.Walks = append(done.Walks, right)
	}
	return done
}

func rangeOf(size, from, stride int64) unit.Unit {
	return unit.Unit{Path: "file", Size: size, Range: unit.Range{From: from, To: from + stride, Stride: stride}}
}

func TestOnlyWalksThatTheChainReachesGiveBoundaries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := recordBytes * rapid.Int64Range(2, 300).Draw(t, "records")
		from := rapid.Int64Range(1, size-1).Draw(t, "from")
		board := &Board{SegmentBytes: rapid.Int64Range(20, 3000).Draw(t, "segment")}
		request := Request{Call: Help, Unit: rangeOf(size, from, rapid.Int64Range(1, 4000).Draw(t, "stride"))}
		var open []*Segment
		for {
			response, _ := board.Answer(context.Background(), request)
			if entry := response.Entry; entry != nil {
				if entry.Start != boundaryAt(from, size) ||
					entry.End != 0 && entry.End != boundaryAt(request.Unit.Range.To, size).Offset {
					t.Fatalf("got %+v; want %+v", entry, boundaryAt(from, size))
				}
				return
			}
			request.Done = nil
			if response.Segment != nil {
				open = append(open, response.Segment)
			}
			if response.Segment == nil || rapid.Bool().Draw(t, "finishes") {
				at := rapid.IntRange(0, len(open)-1).Draw(t, "finished")
				request.Done = resultOf(open[at], size, rapid.Bool().Draw(t, "is lucky"))
				open = append(open[:at], open[at+1:]...)
			}
		}
	})
}

// work frames segments until the board has the entry, and counts them.
func work(t *testing.T, board *Board, request Request) (_ unit.Entry, segments int) {
	for ; ; segments++ {
		response, err := board.Answer(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		} else if response.Entry != nil {
			return *response.Entry, segments
		}
		request.Done = resultOf(response.Segment, request.Unit.Size, true)
	}
}

func TestASegmentThatIsNotFinishedGoesToAnother(t *testing.T) {
	for leaves, want := range map[bool]time.Duration{true: 0, false: minHold} {
		synctest.Test(t, func(t *testing.T) {
			board, started := &Board{SegmentBytes: 700}, time.Now()
			gone := Request{Unit: rangeOf(7000, 3500, 700), Asker: "gone"}
			if response, _ := board.Answer(t.Context(), gone); response.Segment == nil {
				t.Fatal("there is no segment")
			}
			if leaves {
				gone.Call = Leave
				_, _ = board.Answer(t.Context(), gone)
			}
			entry, segments := work(t, board, Request{Unit: gone.Unit, Asker: "other"})
			if entry.Start.Offset != 3500 || segments != 5 || time.Since(started) != want {
				t.Errorf("got %+v after %d segments and %v", entry, segments, time.Since(started))
			}
		})
	}
}

func TestANewBoardTakesAResultOfTheOldOne(t *testing.T) {
	request := Request{Unit: rangeOf(7000, 3500, 700)}
	given, _ := (&Board{SegmentBytes: 700}).Answer(t.Context(), request)
	request.Done = resultOf(given.Segment, 7000, true)
	if entry, segments := work(t, &Board{SegmentBytes: 700}, request); entry.Start.Offset != 3500 || segments != 4 {
		t.Errorf("got %+v after %d segments", entry, segments)
	}
}

func TestBoundariesAreOfOneVersionAndOneFraming(t *testing.T) {
	board, request := &Board{SegmentBytes: 700}, Request{Unit: rangeOf(7000, 3500, 700)}
	longer, other := request, request
	longer.Unit.Size, other.Framing = 7070, "other"
	for i, each := range []Request{request, longer, other, request} {
		if _, segments := work(t, board, each); segments != []int{5, 5, 5, 0}[i] {
			t.Errorf("request %d took %d segments", i, segments)
		}
	}
}

func TestTheBoundariesOfAShuffledTerabyteAreFew(t *testing.T) {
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

func TestAPiecePastTheLastRecordIsNotEnteredAtTheEnd(t *testing.T) {
	const size, step = 100 * recordBytes, 1000
	piece := &unit.Piece{Cut: unit.Cut{Path: "file", Size: size, Pieces: 9, Step: step}, Index: 8}
	board, request := &Board{SegmentBytes: 500}, Request{Call: Help, Unit: unit.Unit{Piece: piece}}
	for {
		response, _ := board.Answer(t.Context(), request)
		if entry := response.Entry; entry != nil {
			if start := entry.Start.Offset; start >= size || start < size-step {
				t.Fatalf("a file of %d bytes is entered at %d", size, start)
			}
			return
		}
		request.Done = resultOf(response.Segment, size, true)
	}
}
