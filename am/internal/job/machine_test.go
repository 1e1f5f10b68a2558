package job

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/jobspec"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the transcripts' expected actions")

func specOf(t *testing.T, keys ...string) *jobspec.Spec {
	t.Helper()
	spec, _, err := jobspec.Build(&jobspec.Flags{Executes: "run", Conf: keys})
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// A transcript has an event on each line, and the actions that it must bring indented below it.
func TestTranscripts(t *testing.T) {
	names, _ := filepath.Glob("testdata/*.txt")
	if len(names) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			want, _ := os.ReadFile(name)
			if got := replay(t, string(want)); *rewrite {
				_ = os.WriteFile(name, []byte(got), 0o600)
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func replay(t *testing.T, transcript string) string {
	var machine *Machine
	var got strings.Builder
	now := time.Unix(0, 0)
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		got.WriteString(line)
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		switch words[0] {
		case "start":
			machine = New(specOf(t, words[1:]...), 0)
		case "wait":
			passed, _ := time.ParseDuration(words[1])
			now = now.Add(passed)
		}
		for _, action := range machine.Handle(now, parseEvent(t, words)) {
			fmt.Fprintf(&got, "  %s\n", describe(action))
		}
	}
	return got.String()
}

func parseEvent(t *testing.T, words []string) Event {
	number := func(i int) int { n, _ := strconv.Atoi(words[i]); return n }
	report := func(end *control.End) Event {
		return Reported{Runner: control.Runner{Container: words[1]}, Address: words[1] + ":1", End: end}
	}
	switch words[0] {
	case "start":
		return Start{}
	case "wait":
		return Tick{}
	case "grant":
		return Granted{Ask: int64(number(1)), Container: words[2], Host: "node"}
	case "report":
		return report(nil)
	case "exit":
		return report(&control.End{Exit: &history.Exit{Code: number(2), Stderr: words[3:]}})
	case "failing":
		return Reported{Runner: control.Runner{Container: words[1]}, Failure: &history.Exit{Code: number(2)}}
	case "stopped":
		return report(&control.End{Exit: &history.Exit{Code: 143, Signal: "SIGTERM"}, Stopped: true})
	case "ended":
		return ContainerEnded{words[1], strings.Join(words[2:], " ")}
	case "kill":
		return Abort{history.Killed, "by its user"}
	}
	t.Fatalf("%s is no event", words[0])
	return nil
}

func describe(action Action) string {
	switch action := action.(type) {
	case Request:
		return fmt.Sprint("request ", action.Ask)
	case Withdraw:
		return fmt.Sprint("withdraw ", action.Ask)
	case Launch:
		return fmt.Sprint("launch ", action.Task, " in ", action.Container)
	case Release:
		return "release " + action.Container
	case Order:
		what := fmt.Sprint("run with ", action.Cluster)
		if action.Stop {
			what = "stop"
		} else if action.TrainingDone {
			what = "training is done"
		}
		return fmt.Sprintf("order %s, version %d: %s", action.Container, action.Version, what)
	case Record:
		subject := action.Text
		if action.Kind != history.Notice {
			subject = strings.TrimPrefix(action.Task.String()+" ", ":0 ") + string(action.Result)
		}
		return strings.TrimSpace(fmt.Sprint("record ", action.Kind, " ", subject))
	case Finish:
		return fmt.Sprintf("finish %s %q", action.Result, action.Reason)
	}
	return fmt.Sprintf("%T", action)
}

// Whatever comes, in whatever order, a job ends once and leaves no container to itself.
func TestEveryJobEndsAndAccountsForItsContainers(t *testing.T) {
	spec := specOf(t, "tony.worker.instances=2", "tony.ps.instances=1", "tony.tensorboard.instances=1", "tony.application.timeout=5m")
	results := map[history.Result]int{}
	for seed := range uint64(3000) {
		random, machine, now := rand.New(rand.NewPCG(seed, 0)), New(spec, 0), time.Unix(0, 0)
		machine.Handle(now, Start{})
		var actions []Action
		held := map[string]bool{}
		for step := 0; !machine.finished; step++ {
			if step == 100000 {
				t.Fatalf("seed %d: the job does not end", seed)
			}
			ask := 1 + random.IntN(5)
			container := fmt.Sprint("c", ask, "-", random.IntN(2))
			line := []string{"wait", "wait", "grant ASK C", "grant ASK C", "report C", "report C", "report C", "report C", "exit C 0"}[random.IntN(9)]
			if random.IntN(150) == 0 {
				line = []string{"exit C 1", "ended C lost", "stopped C", "failing C 1", "kill"}[random.IntN(5)]
			}
			event := parseEvent(t, strings.Fields(strings.NewReplacer("ASK", fmt.Sprint(ask), "C", container).Replace(line)))
			if line == "wait" {
				now = now.Add(time.Second)
			}
			if _, known := held[container]; line == "grant ASK C" && !known {
				held[container] = true
			} else if report, ok := event.(Reported); ok && report.End != nil && known {
				held[container] = false
			}
			for _, action := range machine.Handle(now, event) {
				if release, ok := action.(Release); ok {
					held[release.Container] = false
				}
				actions = append(actions, action)
			}
		}
		results[actions[len(actions)-1].(Finish).Result]++
		for container, stillHeld := range held {
			if stillHeld {
				t.Fatalf("seed %d: %s was neither released nor seen to end", seed, container)
			}
		}
		if slices.ContainsFunc(actions[:len(actions)-1], func(a Action) bool { _, ok := a.(Finish); return ok }) || machine.Handle(now, Tick{}) != nil {
			t.Fatalf("seed %d: Finish is not the last action", seed)
		}
	}
	if len(results) != 3 {
		t.Errorf("the simulation reached only %v", results)
	}
}
