package job

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/text/transcripttest"
)

func specOf(t *testing.T, keys ...string) *jobspec.Spec {
	t.Helper()
	spec, _, err := jobspec.Build(&jobspec.Flags{Executes: "run", Conf: keys})
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// A transcript's commands are events, and its output is the actions that they bring.
func TestTranscripts(t *testing.T) { transcripttest.Run(t, newPlayer) }

func newPlayer(t *testing.T) transcripttest.Player {
	s := &script{desired: map[string]control.DesiredState{}, silent: map[string]bool{}}
	now := time.Unix(0, 0)
	return func(words []string) (actions []string) {
		switch words[0] {
		case "start":
			s.machine = New(specOf(t, words[1:]...), 0, 0)
		case "adopt":
			s.machine = restored(t, s.machine)
		case "wait", "tick":
			passed, _ := time.ParseDuration(words[1])
			now = now.Add(passed)
		}
		for _, event := range s.events(t, words) {
			for _, action := range s.machine.Handle(now, event) {
				if text := s.describe(action); text != "" {
					actions = append(actions, text)
				}
			}
		}
		return actions
	}
}

func restored(t *testing.T, from *Machine) *Machine {
	t.Helper()
	snapshot, err := from.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	machine, err := Restore(from.spec, from.gang.seed, snapshot)
	if err != nil {
		t.Fatal(err)
	}
	return machine
}

// A script stands in for the runners. They acknowledge their last desired state, unless they are "silent".
type script struct {
	machine *Machine
	desired map[string]control.DesiredState
	silent  map[string]bool
	// Most transcripts are not about the feeds, so they leave out the removal of members.
	showsMembers bool
	// feed and shortfalls are what the master adds to the job's end.
	feed       account.Feed
	shortfalls []partcount.Shortfall
	end        history.Event
}

var lossNames = map[string]Loss{"preempted": Preempted, "lost": NodeLost, "pmem": PhysicalMemory, "vmem": VirtualMemory}

func (s *script) report(container string, change func(*Reported)) Event {
	desired := s.desired[container]
	report := Reported{
		Runner:       control.Runner{Container: container},
		Address:      container + ":1",
		AckedVersion: desired.Version,
		Run:          desired.Run,
	}
	if change != nil {
		change(&report)
	}
	return report
}

func (s *script) events(t *testing.T, words []string) (events []Event) {
	number := func(i int) int { n, _ := strconv.Atoi(words[i]); return n }
	one := func(change func(*Reported)) []Event { return []Event{s.report(words[1], change)} }
	switch words[0] {
	case "start":
		return []Event{Start{}}
	case "adopt": // [CONTAINER LOSS]
		if len(words) == 1 {
			return []Event{Adopt{}}
		}
		return []Event{Adopt{[]ContainerEnded{{words[1], lossNames[words[2]], words[2]}}}}
	case "tick":
		return []Event{Tick{}}
	case "wait": // with heartbeats, which say nothing new
		for _, each := range s.machine.tasks {
			if !each.lastHeartbeat.IsZero() && !s.silent[each.container] {
				events = append(events, s.report(each.container, func(r *Reported) { r.Activity = each.activity }))
			}
		}
		return append(events, Tick{})
	case "silent":
		s.silent[words[1]] = true
		return nil
	case "show-members":
		s.showsMembers = true
		return nil
	case "lost", "unread": // ROWS CAUSE
		cause := account.Cause{Rows: int64(number(1)), Text: strings.Join(words[2:], " "), IsFailure: words[0] == "lost"}
		s.feed.Name = "train"
		s.feed.UndeliveredRows += cause.Rows
		s.feed.Undelivered = append(s.feed.Undelivered, cause)
		return nil
	case "incomplete": // FOLDER PARTS
		s.shortfalls = append(s.shortfalls, partcount.Shortfall{Folder: words[1], MissingParts: number(2)})
		return nil
	case "grant", "up": // ASK CONTAINER [NODE]
		grant := Granted{
			Ask:       int64(number(1)),
			Container: words[2],
			Host:      "node",
			Node:      words[len(words)-1] + "-node",
			Resources: jobspec.Resources{MemoryMB: 2048},
		}
		events = []Event{grant}
		if words[0] == "up" {
			grant.Resources.GPUs = 1
			events[0] = grant
			events = append(events, s.report(words[2], nil))
		}
		return events
	case "reject":
		return []Event{Rejected{int64(number(1))}}
	case "headroom":
		return []Event{Headroom{MemoryMB: int64(number(1)), VCores: number(2), GPUs: number(3)}}
	case "report":
		return one(nil)
	case "problem":
		return one(func(r *Reported) { r.Address, r.Problem = "", strings.Join(words[2:], " ") })
	case "exit":
		return one(func(r *Reported) {
			r.Activity, r.End = s.machine.byContainer[words[1]].activityOrNone(), &control.End{
				Exit: &history.Exit{Code: number(2)},
			}
			if text := strings.Join(words[3:], " "); number(2) == 0 {
				r.End.ModelParameters = text
			} else if text != "" {
				r.End.Exit.Stderr = []string{text}
			}
		})
	case "stale": // the end of the run before
		return one(func(r *Reported) { r.Run, r.End = r.Run-1, &control.End{Exit: &history.Exit{Code: 1}} })
	case "failing":
		return one(func(r *Reported) { r.AckedVersion, r.Failure = 0, &history.Exit{Code: number(2)} })
	case "stopped":
		return one(func(r *Reported) {
			r.End = &control.End{Exit: &history.Exit{Code: 143, Signal: "SIGTERM"}, Stopped: true}
		})
	case "activity": // CONTAINER IDLE QUIET BATCHES OPEN ENDED
		return one(func(r *Reported) {
			r.Activity = control.Activity{
				Batches:    uint64(number(4)),
				OpenFeeds:  number(5),
				EndedFeeds: number(6),
				Usage:      history.Usage{PeakMemoryMB: 1999},
			}
			r.Activity.Idle, _ = time.ParseDuration(words[2])
			r.Activity.Quiet, _ = time.ParseDuration(words[3])
		})
	case "ended":
		return []Event{ContainerEnded{words[1], lossNames[words[2]], strings.Join(words[2:], " ")}}
	case "watching": // and idle for an hour
		return one(func(r *Reported) {
			r.Activity = control.Activity{Idle: time.Hour, Quiet: time.Hour, Watching: true}
		})
	case "stop":
		return []Event{Stop{}}
	case "kill":
		return []Event{Abort{history.Killed, "by its user"}}
	}
	t.Fatalf("%s is no event", words[0])
	return nil
}

func (t *task) activityOrNone() control.Activity {
	if t == nil {
		return control.Activity{}
	}
	return t.activity
}

// describe leaves out the records of plain progress, which the actions beside them show.
func (s *script) describe(action Action) string {
	switch action := action.(type) {
	case Request:
		return fmt.Sprint("request ", action.Ask, " for ", action.Type)
	case Withdraw:
		return fmt.Sprint("withdraw ", action.Ask)
	case Avoid:
		return fmt.Sprint("avoid ", action.Node, " ", action.Avoid)
	case Launch:
		return fmt.Sprint("launch ", action.Task, " in ", action.Container)
	case Release:
		return "release " + action.Container
	case Forget:
		return "forget " + action.Container
	case Drain:
		return "drain the feeds"
	case ResetFeeds:
		return "reset all feeds"
	case RemoveMember:
		if s.showsMembers {
			return fmt.Sprintf("remove the member %s, failed %t", action.Task, action.HasFailed)
		}
	case RestartMember:
		return fmt.Sprint("restart the member ", jobspec.TaskID(action))
	case SetDesiredState:
		before := s.desired[action.Container]
		s.desired[action.Container] = action.DesiredState
		what := fmt.Sprint("cluster is ", action.Cluster.Addresses())
		switch {
		case action.Version == before.Version:
			what = "as before"
		case action.Leave:
			what = "leave"
		case action.Stop:
			what = "stop"
		case action.Run > before.Run:
			what = strings.TrimSpace(fmt.Sprint("run ", action.Run, " with ", action.Cluster.Addresses(), " ",
				action.ModelParameters))
			if action.Drain {
				what += ", and drain"
			}
		case action.Drain && !before.Drain:
			what = "drain"
		case action.Dumps > before.Dumps:
			what = "dump stacks"
		case action.TrainingDone:
			what = "training is done"
		}
		return fmt.Sprintf("tell %s: %s", action.Container, what)
	case Record:
		switch action.Kind {
		case history.Notice, history.Warning, history.Restarted, history.Stopping:
			return fmt.Sprint(action.Kind, ": ", action.Text)
		case history.TaskAdopted:
			return strings.TrimSpace(fmt.Sprint("adopted ", action.Task, " in ", action.Container, " ", action.Result))
		case history.TaskEnded:
			return fmt.Sprint(action.Task, " ", action.Result)
		case history.JobEnded:
			s.end = history.Event(action)
		}
	case Finish:
		if s.feed.Name != "" {
			end := WithShortfalls(s.end, s.shortfalls, s.machine.draining)
			action = FinishOf(WithAccounts(end, []account.Feed{s.feed}, s.machine.draining))
		}
		return fmt.Sprintf("finish %s %q", action.Result, action.Reason)
	}
	return ""
}
