package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/text/transcripttest"
)

// In a transcript a listing has four splits, a split or a piece has ten rows, and so does a full step.
const scriptSplits, scriptRows = 4, 10

// A transcript's commands are what members and the master do, and its output is the answers and effects.
func TestTranscripts(t *testing.T) {
	transcripttest.Run(t, func(t *testing.T) transcripttest.Player {
		return (&script{t: t, stored: &fakeStorage{}, feeds: map[string]Config{}}).play
	})
}

type script struct {
	*master
	t       *testing.T
	stored  *fakeStorage
	feeds   map[string]Config
	readers map[string]*reader
	saved   *plan.Position
	// sessions counts those of all members.
	sessions int
	// waiting has a function for each call that has had to wait, which makes it again.
	waiting []func() (isAnswered bool)
	output  []string
}

// A reader is the process of one member. It is in one session at a time.
type reader struct {
	*script
	name string
	task int
	rank Rank
	// next has the Join of each feed's next iteration.
	next          map[string]Join
	feed, session string
	joined        Join
	// ends has where each of its leases ends.
	ends            []int64
	epoch, steps    int
	taken, consumed int64
}

func (s *script) printf(format string, values ...any) {
	s.output = append(s.output, fmt.Sprintf(format, values...))
}

func (s *script) play(words []string) []string {
	s.output = nil
	if r := s.readerOf(words[0]); r != nil {
		r.play(words[1], words[2:])
	} else {
		s.playMaster(words[0], words[1:])
	}
	for wakes := -1; wakes != s.wakes; {
		s.open()
		wakes = s.wakes
		s.waiting = slices.DeleteFunc(s.waiting, func(again func() bool) bool { return again() })
	}
	return s.output
}

func (s *script) playMaster(command string, words []string) {
	switch command {
	case "job": // TASK...
		layout := plan.Layout{Method: plan.Sampled, Splits: scriptSplits, Lanes: 1, Shares: 1, Rows: scriptSplits * scriptRows}
		s.master, s.readers, s.waiting = newMaster(words, layout, s.stored), map[string]*reader{}, nil
		s.onEffect = s.describeEffects
	case "dealt": // splits are stretches of the files, and not samples of them all
		s.layout.Method = plan.Dealt
	case "feed": // NAME OPTION...
		s.feeds[words[0]] = withOptions(Config{Inputs: [][]string{{words[0]}}, Tail: Keep, Epochs: Epochs{End: 1}}, words[1:])
	case "retry":
		s.change((*State).Reset)
		clear(s.readers)
	case "new-master":
		s.replace()
	case "stop":
		s.change(func(state *State) { state.Drain(s.now) })
	case "wait": // DURATION
		s.wait(must(time.ParseDuration(words[0])))
	case "arrive": // PIECES
		s.arrive(must(strconv.Atoi(words[0])))
	case "filled":
		s.fill(nil)
	case "storage":
		s.printf("unfinished pieces: %v", s.unfinished())
	case "account":
		s.describeAccounts()
	default:
		s.t.Fatalf("%s is no command", command)
	}
}

// readerOf returns the member of this name, or nil. Task a is "a", and the first of its two ranks is "a.0/2".
func (s *script) readerOf(name string) *reader {
	task, rank, hasRanks := strings.Cut(name, ".")
	if s.master == nil || !slices.Contains(s.state.Tasks, task) {
		return nil
	}
	if s.readers[name] == nil {
		made := &reader{script: s, name: name, task: slices.Index(s.state.Tasks, task), next: map[string]Join{}}
		if hasRanks {
			must(fmt.Sscanf(rank, "%d/%d", &made.rank.Index, &made.rank.Count))
		}
		s.readers[name] = made
	}
	return s.readers[name]
}

func withOptions(config Config, options []string) Config {
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "tail":
			config.Tail = Tail(value)
		case "epochs": // 0 for no end
			config.Epochs.End = must(strconv.Atoi(value))
		case "start_epoch":
			first := must(strconv.Atoi(value))
			config.Epochs = Epochs{First: first, End: first + 1, Nominal: first}
		case "shuffle":
			config.Window = 1
		case "watch":
			config.Watch = true
		case "ledger":
			config.Ledger = "ledger"
		case "results":
			config.Output.Path = "out"
		default:
			panic(option + " is no option")
		}
	}
	return config
}

func (r *reader) play(command string, words []string) {
	number := func(i int) int64 { return must(strconv.ParseInt(words[i], 10, 64)) }
	switch command {
	case "loads": // FEED
		config, at := r.feeds[words[0]], r.saved
		config.Epochs = Epochs{First: at.Epoch, End: max(at.FirstEpoch+config.Epochs.End, at.Epoch+1), Nominal: at.FirstEpoch, Resumed: "saved"}
		config.Seed = &at.Seed
		r.next[words[0]] = Join{Config: config, Position: at}
	case "joins": // FEED OPTION...
		r.join(words[0], words[1:])
	case "acquires": // [LEASES]
		words = append(words, "1")
		for range number(0) {
			r.acquire(nil)
		}
	case "prefers": // SPLIT..., and acquires a lease
		var splits []int
		for i := range words {
			splits = append(splits, int(number(i)))
		}
		r.acquire(splits)
	case "has-read": // CACHE SAME-NODE ELSEWHERE, which count the session's bytes
		r.call(Request{Progress: Progress{Sources: account.Sources{Cache: number(0), SameNode: number(1), Elsewhere: number(2)}}}, func(Response) {})
	case "takes": // TAKEN CONSUMED, which count the session's rows
		r.taken, r.consumed = number(0), number(1)
		r.call(Request{}, func(Response) {})
	case "skips": // LEASE ROWS
		bad := Progress{Bad: &BadRows{Lease: int(number(0)), Rows: int(number(1))}}
		r.call(Request{Progress: bad}, func(got Response) { r.printf("%d bad rows in the epoch", got.BadRows) })
	case "steps":
		r.step()
	case "saves":
		r.call(Request{Locate: &Locate{Steps: r.steps, Rows: r.taken}}, func(got Response) {
			r.saved = must(plan.Decode(must(got.Position.Encode())))
			r.describePosition()
		})
	case "peeks":
		r.taken, r.next[r.feed] = 1, r.joined
		r.leave(Leave{IsPeek: true})
	case "breaks": // [CAUSE]
		r.leave(Leave{Cause: strings.Join(words, " ")})
	case "leaves-presumed": // the rows that it has taken are consumed, unless it then fails
		r.leave(Leave{Presumed: r.taken})
	case "finishes":
		if r.joined.Config.Tail == Keep {
			r.taken = r.leasedRows()
		}
		r.consumed = r.taken
		r.leave(Leave{HasEnded: true})
	case "exits", "fails":
		r.change(func(s *State) { s.Depart(r.task, command == "fails") })
	case "restarts":
		r.change(func(s *State) { s.Restart(r.task) })
		maps.DeleteFunc(r.readers, func(_ string, each *reader) bool { return each.task == r.task })
	default:
		r.t.Fatalf("%s is no command of a member", command)
	}
}

func (r *reader) say(format string, values ...any) {
	r.printf("%s: %s", r.name, fmt.Sprintf(format, values...))
}

// call makes a call twice, since any may be repeated. If it has to wait, it is made again after each command.
func (r *reader) call(request Request, onAnswer func(Response)) {
	request.Feed, request.Session, request.Rank = r.feed, r.session, r.rank
	told := &request.Progress
	told.Ends, told.Taken, told.Delivered, told.Consumed = r.ends, r.taken, r.taken, r.consumed
	told.IsReading = r.taken > 0 && (request.Leave == nil || !request.Leave.IsPeek)
	try := func() bool {
		response, err := r.serve(r.task, request)
		r.write()
		switch {
		case errors.Is(err, ErrNotYet):
			return false
		case err != nil:
			r.say("error: %v", err)
			return true
		}
		if again, err := r.serve(r.task, request); !response.Membership.IsOver && (err != nil || string(encoded(again)) != string(encoded(response))) {
			r.say("a repeated call gets %s, %v", encoded(again), err)
		}
		r.keep(r.task, request, response)
		onAnswer(response)
		return true
	}
	isAnswered := try()
	if !isAnswered && len(r.opening) > 0 {
		r.open()
		isAnswered = try()
	}
	if !isAnswered {
		r.say("waits")
		r.waiting = append(r.waiting, try)
	}
}

func (r *reader) join(feed string, options []string) {
	asked, isKnown := r.next[feed]
	if !isKnown {
		asked.Config = r.feeds[feed]
	}
	r.sessions++
	*r = reader{script: r.script, name: r.name, task: r.task, rank: r.rank, next: r.next, feed: feed, session: fmt.Sprint(r.sessions)}
	asked.Label, asked.Config = feed, withOptions(asked.Config, options)
	r.call(Request{Join: &asked}, func(got Response) {
		joined := got.Membership
		if joined.IsOver {
			r.say("gets no rows")
			return
		}
		r.joined, r.epoch = asked, joined.Epochs.First
		next := Join{Iteration: joined.Iteration + 1, Origin: joined.Origin, Config: r.feeds[feed]}
		text := fmt.Sprint("iteration ", joined.Iteration)
		if end := joined.Epochs.End; !asked.Config.HasPieces() {
			next.Config.Epochs = Epochs{First: end, End: end + next.Config.Epochs.End, Nominal: end}
			text += fmt.Sprint(", epoch ", joined.Epochs.First)
		}
		if joined.FirstStep > 0 {
			text += fmt.Sprint(", from step ", joined.FirstStep)
		}
		if !joined.IsStoppable {
			text += ", which no stop ends"
		}
		r.next[feed] = next
		r.say("%s", text)
	})
}

func (r *reader) leasedRows() int64 { return slices.Max(append([]int64{0}, r.ends...)) }

func (r *reader) acquire(preferred []int) {
	r.call(Request{Acquire: &Acquire{Number: len(r.ends), Preferred: preferred}}, func(got Response) {
		if got.Lease == nil {
			r.say("no lease")
			return
		}
		rows := rowsOfScript(got.Lease.Run)
		r.ends = append(r.ends, r.leasedRows()+rows)
		r.say("%s of epoch %d", describeRuns(got.Lease.Run), got.Lease.Epoch)
	})
}

// step asks for the next step in lock-step, and otherwise waits for rows.
func (r *reader) step() {
	var asked Step
	if r.joined.Config.isInStep() {
		rows := min(r.leasedRows()-r.taken, scriptRows)
		asked = Step{Epoch: r.epoch, Mark: Mark{r.steps, r.taken, rows}, IsFull: rows == scriptRows, NeedsFiller: rows == 0, IsIrregular: rows < scriptRows}
		if rows > 0 && r.joined.Config.IsStream() {
			asked.RowsOf = "a file of " + r.name
		}
	}
	r.call(Request{Step: &asked}, func(got Response) {
		text := string(got.Grant.Verdict)
		switch got.Grant.Verdict {
		case Granted:
			text = fmt.Sprintf("step %d, with %d rows", r.steps, asked.Rows)
			r.steps, r.consumed, r.taken = r.steps+1, r.taken, r.taken+asked.Rows
		case EpochEnded:
			r.epoch++
		}
		if filler := got.Grant.Filler; filler != nil && filler.Split.Lanes != nil {
			text += " and filler from " + filler.Split.Lanes[0][0].Path
		} else if filler != nil {
			text += " and filler from " + describeRuns(filler.Run)
		}
		r.say("%s", text)
	})
}

func (r *reader) leave(leave Leave) { r.call(Request{Leave: &leave}, func(Response) {}) }

func rowsOfScript(run plan.Run) (rows int64) {
	for row := run.Skip; row < int64(run.End-run.First)*scriptRows; row++ {
		if run.Stripe.Keeps(row) {
			rows++
		}
	}
	return rows
}

func describeRuns(runs ...plan.Run) string {
	var texts []string
	for _, run := range runs {
		text := fmt.Sprint("split ", run.First)
		if run.End > run.First+1 {
			text = fmt.Sprintf("splits %d-%d", run.First, run.End-1)
		}
		if run.Skip > 0 {
			text += fmt.Sprint(" from row ", run.Skip)
		}
		if !run.Stripe.IsWhole() {
			text = fmt.Sprintf("%d rows of %s", rowsOfScript(run), text)
		}
		texts = append(texts, text)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func (s *script) describePosition() {
	if stream := s.saved.Stream; stream != nil {
		s.printf("position: %s, and all from %d on", describeRuns(stream.Runs...), stream.Next)
		return
	}
	s.printf("position: epoch %d", s.saved.Epoch)
	for _, left := range s.saved.Begun {
		text := fmt.Sprintf("left of epoch %d:", left.Epoch)
		for _, share := range left.Shares {
			text += " " + describeRuns(share...)
		}
		s.printf("%s", text)
	}
}

func (s *script) describeEffects(effects Effects) {
	for _, message := range effects.Warnings {
		s.printf("warning: %s", message)
	}
	for _, write := range effects.Stores {
		if len(write.Finished) > 0 {
			s.printf("store %v as finished", write.Finished)
		}
		if write.MarksComplete {
			s.printf("store _SUCCESS")
		}
	}
}

func (s *script) describeAccounts() {
	for _, feed := range s.state.Report(true) {
		s.printf("%s: %d rows, progress %.2f", feed.Name, feed.Rows, feed.Progress)
		if feed.Sources.Total() > 0 {
			s.printf("%s: %d bytes, %s", feed.Name, feed.Sources.Total(), feed.Sources)
		}
		for _, cause := range feed.Repeated {
			s.printf("%s: %d came again, since %s", feed.Name, cause.Rows, cause.Text)
		}
		for _, cause := range feed.Undelivered {
			s.printf("%s: %d never came, since %s; the job fails: %t", feed.Name, cause.Rows, cause.Text, cause.IsFailure)
		}
	}
}
