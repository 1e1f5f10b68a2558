package split

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

func filesOf(sizes ...int64) (files []Split) {
	for i, size := range sizes {
		files = append(files, Whole(fmt.Sprint("part-", i), size))
	}
	return files
}

func listingOf(files []Split) *Listing {
	packed := &list.Files{}
	for i, file := range files {
		fingerprint := storage.Fingerprint{ID: ^uint64(i), StatusTime: uint32(file.Size), Host: uint32(i % 2)}
		packed.Add(storage.Info{
			Path: file.Path, Size: file.Size, ModTime: time.Unix(int64(i-1), 7), Fingerprint: fingerprint,
		})
	}
	return NewListing(packed)
}

func queueOf(files []Split, members int, config FeedConfig) (queue []Split) {
	config.Tail = Keep
	laid := listingOf(files).layOut(members, config)
	for position := range laid.leases {
		queue = append(queue, laid.leaseSplits(position)...)
	}
	return queue
}

// sharesOf returns the shares as their members get them, after a trip through JSON.
func sharesOf(t rapid.TB, files []Split, members int, config FeedConfig) (shares [][]Split) {
	config.Tail = Pad
	for _, share := range listingOf(files).layOut(members, config).shares {
		var received Share
		sent, err := json.Marshal(share)
		if err := errors.Join(err, json.Unmarshal(sent, &received)); err != nil {
			t.Fatal(err)
		}
		shares = append(shares, Collect(&received))
		if diff := cmp.Diff(Collect(share), Collect(&received)); diff != "" {
			t.Fatal(diff)
		}
	}
	return shares
}

func TestADamagedListingIsRefused(t *testing.T) {
	var packed bytes.Buffer
	if err := listingOf(filesOf(1, 2, 3)).Pack(&packed); err != nil {
		t.Fatal(err)
	}
	for length := range packed.Len() {
		if _, err := Unpack(bytes.NewReader(packed.Bytes()[:length])); !errors.Is(err, errDamaged) {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
	if _, err := Unpack(strings.NewReader("\x03")); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
}

func checkPartition(t *rapid.T, files, splits []Split) {
	for _, file := range files {
		for record := range uint64(50) {
			owners := 0
			for _, split := range splits {
				if split.Path == file.Path && split.Keeps(record) {
					owners++
				}
			}
			if owners != 1 {
				t.Fatalf("record %d of %s has %d owners in %v", record, file.Path, owners, splits)
			}
		}
	}
}

func TestPlansGiveEveryRecordToOneMemberAndBalanceBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := filesOf(rapid.SliceOfN(rapid.Int64Range(0, 1<<40), 1, 20).Draw(t, "sizes")...)
		members := rapid.IntRange(1, 12).Draw(t, "members")
		config := FeedConfig{
			Tail:   Keep,
			Epochs: rapid.IntRange(0, 2).Draw(t, "epochs"),
			Window: rapid.IntRange(0, 1<<26).Draw(t, "window"),
		}
		checkPartition(t, files, queueOf(files, members, config))
		shares := sharesOf(t, files, members, config)
		checkPartition(t, files, slices.Concat(shares...))
		shareBytes := Bytes(files) / float64(members)
		for member, share := range shares {
			if bytes := Bytes(share); math.Abs(bytes-shareBytes) > 0.011*shareBytes {
				t.Fatalf("member %d has %v bytes, not %v", member, bytes, shareBytes)
			}
		}
	})
}

func TestAStripeGetsItsShareOfAShortFile(t *testing.T) {
	for _, stripe := range queueOf(filesOf(1), 3, FeedConfig{}) {
		kept := 0
		for record := range uint64(300) {
			if stripe.Keeps(record) {
				kept++
			}
		}
		if kept < 98 || kept > 102 {
			t.Errorf("%v keeps %d of 300", stripe, kept)
		}
	}
}

func TestCompressedAndPlainFilesAreDealtApart(t *testing.T) {
	files := filesOf(1<<30, 1<<30)
	files[1].Path += ".gz"
	for member, share := range sharesOf(t, files, 2, FeedConfig{}) {
		if len(share) != 2 || share[0].Bytes() != 1<<29 || share[1].Bytes() != 1<<29 {
			t.Errorf("member %d has %v", member, share)
		}
	}
}

func TestAQueueIsCutFinerOnlyWhereThatIsCheap(t *testing.T) {
	for _, test := range []struct {
		size   int64
		config FeedConfig
		want   int
	}{
		{1 << 20, FeedConfig{Tail: Keep, Epochs: 1}, 24},
		{1 << 20, FeedConfig{Tail: Keep}, 3},
		{1 << 30, FeedConfig{Tail: Keep, Epochs: 1}, 3},
		{1 << 30, FeedConfig{Tail: Keep, Epochs: 1, Chunkable: true}, 24},
	} {
		if queue := queueOf(filesOf(test.size), 3, test.config); len(queue) != test.want {
			t.Errorf("%+v: got %d splits", test, len(queue))
		}
	}
}

func TestBadRowsAddUpAcrossMembersWithinAnEpoch(t *testing.T) {
	_, sources := joined(t, FeedConfig{Tail: Keep}, "a", "b")
	var totals []int
	for _, call := range [][3]int{{0, 0, 2}, {0, 0, 2}, {1, 0, 1}, {1, 1, 1}, {0, 0, 3}} {
		total, _ := sources[call[0]].Skip(t.Context(), id, Skipped{Epoch: call[1], Rows: call[2]})
		totals = append(totals, total)
	}
	if !slices.Equal(totals, []int{2, 2, 3, 1, 4}) {
		t.Errorf("got %v", totals)
	}
}

var id = ID{Feed: "train"}

func listFour(context.Context, [][]string) (*Listing, error) {
	return listingOf(filesOf(5, 5, 5, 5)), nil
}

func joined(t *testing.T, config FeedConfig, members ...string) (*Coordinator, []Source) {
	t.Helper()
	coordinator := NewCoordinator(members, 1, listFour, nil)
	var sources []Source
	for index := range members {
		sources = append(sources, coordinator.Member(index))
		if _, err := sources[index].Join(t.Context(), id, config); err != nil {
			t.Fatal(err)
		}
	}
	return coordinator, sources
}

func TestARepeatedAcquireTakesNothingMore(t *testing.T) {
	_, sources := joined(t, FeedConfig{Tail: Keep, FirstEpoch: 3, Epochs: 2}, "a", "b")
	var got []string
	for n := range 5 {
		for _, source := range sources {
			first, _ := source.Acquire(t.Context(), id, n)
			if again, _ := source.Acquire(t.Context(), id, n); !reflect.DeepEqual(again, first) {
				t.Fatalf("got %v, then %v", first, again)
			}
			if !first.Exhausted {
				got = append(got, fmt.Sprint(first.Epoch, first.Splits[0].Path))
			}
		}
	}
	if want := "[3part-0 3part-1 3part-2 3part-3 4part-0 4part-1 4part-2 4part-3]"; fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestMembersMustAgree(t *testing.T) {
	_, sources := joined(t, FeedConfig{Tail: Pad}, "worker:0", "worker:1")
	if _, err := sources[1].Join(t.Context(), id, FeedConfig{Tail: Keep}); err == nil ||
		!strings.Contains(err.Error(), "worker:0 and worker:1") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedListingIsTriedAgainAndAGoodOneStands(t *testing.T) {
	calls := 0
	source := NewCoordinator([]string{"a"}, 1, func(context.Context, [][]string) (*Listing, error) {
		calls++
		if calls == 1 {
			return nil, errors.New("no such folder")
		}
		return listingOf(filesOf(1)), nil
	}, nil).Member(0)
	for iteration := range 3 {
		if _, err := source.Join(t.Context(), ID{"train", iteration}, FeedConfig{}); (err != nil) != (iteration == 0) {
			t.Errorf("iteration %d: %v", iteration, err)
		}
	}
	if calls != 2 {
		t.Errorf("the files were listed %d times", calls)
	}
}

// ask calls Advance in the background. It returns a function that gives the answer so far.
func ask(t *testing.T, source Source, step int, hasRows bool) func() string {
	answers := make(chan string, 1)
	go func() {
		granted, err := source.Advance(t.Context(), id, Progress{Step: step, HasRows: hasRows})
		if granted.Stopped {
			err = errors.New("stopped")
		}
		answers <- fmt.Sprint(granted.Steps, " ", err)
	}()
	answer := "waiting"
	return func() string {
		synctest.Wait()
		select {
		case answer = <-answers:
		default:
		}
		return answer
	}
}

func expect(t *testing.T, poll func() string, want string) {
	t.Helper()
	if got := poll(); !strings.HasPrefix(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestPadGrantsAStepOnceAnyMemberHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sources := joined(t, FeedConfig{Tail: Pad}, "a", "b")
		idle := ask(t, sources[0], 0, false)
		expect(t, idle, "waiting")
		expect(t, ask(t, sources[1], 0, true), "1 <nil>")
		expect(t, idle, "1 <nil>")
		idle = ask(t, sources[0], 1, false)
		expect(t, idle, "waiting")
		expect(t, ask(t, sources[1], 1, false), "1 <nil>")
		expect(t, idle, "1 <nil>")
	})
}

func TestADrainEndsAllMembersAtTheStepsThatAnyWasGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		coordinator, sources := joined(t, FeedConfig{Tail: Pad}, "a", "b", "c")
		expect(t, ask(t, sources[0], 0, true), "1 <nil>")
		expect(t, ask(t, sources[0], 1, true), "2 <nil>")
		idle := ask(t, sources[1], 2, false)
		expect(t, idle, "waiting")
		coordinator.Drain()
		expect(t, idle, "2 stopped")
		expect(t, ask(t, sources[0], 2, true), "2 stopped")
		expect(t, ask(t, sources[2], 0, true), "2 stopped")
	})
}

func TestAStopDoesNotEndWhatMayBeTheLastStep(t *testing.T) {
	type iteration struct {
		feed      string
		isEndless bool
	}
	train, stream, test := iteration{"train", false}, iteration{"stream", true}, iteration{"test", false}
	for _, each := range []struct {
		before, after []iteration
		ends          []bool
	}{
		{[]iteration{train}, []iteration{train, test, test, stream}, []bool{true, false, false, true}},
		{[]iteration{stream, test}, []iteration{test, stream}, []bool{false, true}},
		{nil, []iteration{train, train, test}, []bool{true, true, false}},
	} {
		stop := newStop()
		for _, begun := range each.before {
			if !stop.Begin(begun.feed, begun.isEndless) {
				t.Errorf("%v would go on", begun)
			}
		}
		stop.request()
		for i, begun := range each.after {
			if got := stop.Begin(begun.feed, begun.isEndless); got != each.ends[i] {
				t.Errorf("%v and then %v: number %d ends: %v", each.before, each.after, i, got)
			}
		}
	}
}

func TestDropGrantsAStepOnceAllMembersHaveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sources := joined(t, FeedConfig{Tail: Drop}, "a", "b")
		ahead := ask(t, sources[0], 0, true)
		expect(t, ahead, "waiting")
		expect(t, ask(t, sources[1], 0, true), "1 <nil>")
		expect(t, ahead, "1 <nil>")
		ahead = ask(t, sources[0], 1, true)
		expect(t, ahead, "waiting")
		expect(t, ask(t, sources[1], 1, false), "1 <nil>")
		expect(t, ahead, "1 <nil>")
	})
}

func TestNobodyWaitsForAMemberThatHasGone(t *testing.T) {
	for _, tail := range []Tail{Pad, Drop} {
		synctest.Test(t, func(t *testing.T) {
			coordinator, sources := joined(t, FeedConfig{Tail: tail}, "a", "b")
			waiter := ask(t, sources[0], 0, tail == Drop)
			expect(t, waiter, "waiting")
			coordinator.Depart(1)
			expect(t, waiter, "0 b left the feed before step 0")
			_ = sources[0].Leave(t.Context(), id, "")
			if len(coordinator.iterations) != 0 {
				t.Error("the iteration is still remembered")
			}
		})
	}
}

func TestAPeersFailureIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, sources := joined(t, FeedConfig{Tail: Drop}, "a", "b")
		waiter := ask(t, sources[0], 0, true)
		_ = sources[1].Leave(t.Context(), id, "a bad cell")
		if !strings.HasSuffix(waiter(), "a bad cell") {
			t.Errorf("got %s", waiter())
		}
	})
}

func TestAPeerThatMovesOnAloneHasLeft(t *testing.T) {
	for movers, want := range []string{"waiting", "0 b left the feed", "waiting"} {
		synctest.Test(t, func(t *testing.T) {
			_, sources := joined(t, FeedConfig{Tail: Drop}, "a", "b")
			waiter := ask(t, sources[0], 0, true)
			for _, mover := range sources[2-movers:] {
				_, _ = mover.Join(t.Context(), ID{id.Feed, 1}, FeedConfig{Tail: Drop})
			}
			time.Sleep(time.Hour) // on the bubble's clock
			expect(t, waiter, want)
		})
	}
}

func TestOldListingsAreForgotten(t *testing.T) {
	coordinator := NewCoordinator([]string{"a"}, 1, listFour, nil)
	for feed := range 3 * maxListings {
		_, _ = coordinator.Member(0).List(t.Context(), ID{Feed: fmt.Sprint(feed % 2 * feed)}, nil)
	}
	if len(coordinator.listings) != maxListings || coordinator.listings[maxListings-2].feed != "0" {
		t.Errorf("there are %d listings, or the one in use is gone", len(coordinator.listings))
	}
}

func TestWaitingForAMemberThatNeverJoinsIsExplained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warnings := make(chan string, 1)
		source := NewCoordinator([]string{"a", "b"}, 1, listFour, func(message string) {
			warnings <- message
		}).Member(0)
		if _, err := source.Join(t.Context(), id, FeedConfig{Inputs: [][]string{{"data"}}, Tail: Drop}); err != nil {
			t.Fatal(err)
		}
		ask(t, source, 0, true)
		expect(t, func() string { return <-warnings }, "a is waiting for b, which has not opened")
	})
}
