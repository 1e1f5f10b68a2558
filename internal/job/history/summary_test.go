package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func second(n int) time.Time { return time.Unix(int64(1000+n), 0) }

func clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return fmt.Sprint(t.Unix() - 1000)
}

func outline(s *Summary) (lines []string) {
	for _, phase := range s.Phases {
		lines = append(lines, fmt.Sprintf("%s %s-%s", phase.Name, clock(phase.Start), clock(phase.End)))
	}
	for _, run := range s.Runs {
		lines = append(lines, fmt.Sprint(run.Task, " #", run.Restarts, " ", run.Container, " ",
			clock(run.Allocated), " ", clock(run.Ready), " ", clock(run.Started), " ", clock(run.Ended), " ",
			run.Result))
	}
	return lines
}

func TestSummaries(t *testing.T) {
	start := []Event{
		{Time: second(3), Kind: JobStarted, Job: &Job{ID: "job", Submitted: second(0), Accepted: second(1)}},
		{Time: second(4), Kind: TaskAllocated, Task: worker(0), Container: "a"},
		{Time: second(6), Kind: TaskReady, Task: worker(0)},
		{Time: second(7), Kind: TaskStarted, Task: worker(0)},
	}
	startUp := []string{"staging 0-1", "queueing 1-3", "allocating 3-4", "launching 4-7"}
	for name, test := range map[string]struct {
		then []Event
		want []string
	}{
		"a restart in the same container": {
			[]Event{
				{
					Time:   second(20),
					Kind:   TaskEnded,
					Task:   worker(0),
					Result: Failed,
					Usage:  &Usage{FirstBatchSeconds: 3},
				},
				{Time: second(21), Kind: TaskStarted, Task: worker(0), Restarts: 1},
				{Time: second(30), Kind: TaskEnded, Task: worker(0), Result: Succeeded},
				{Time: second(32), Kind: JobEnded, Result: Succeeded},
			},
			[]string{
				"initializing 7-10", "working 10-30", "finishing 30-32", "worker:0 #0 a 4 6 7 20 failed",
				"worker:0 #1 a 20 20 21 30 succeeded",
			},
		},
		"an adopted task is one run": {
			[]Event{
				{Time: second(15), Kind: JobStarted},
				{Time: second(16), Kind: TaskAdopted, Task: worker(0), Container: "a"},
			},
			[]string{"working 7-16", "worker:0 #0 a 4 6 7 - "},
		},
		"an end that only the next master tells": {
			[]Event{{Time: second(16), Kind: TaskAdopted, Task: worker(0), Container: "a", Result: Succeeded}},
			[]string{"working 7-16", "worker:0 #0 a 4 6 7 16 succeeded"},
		},
		"a restart that the last master did not store": {
			[]Event{{Time: second(16), Kind: TaskAdopted, Task: worker(0), Container: "b", Restarts: 1}},
			[]string{"working 7-16", "worker:0 #0 a 4 6 7 16 stopped", "worker:0 #1 b 16 16 16 - "},
		},
		"a kill by YARN": {
			[]Event{{Time: second(9), Kind: JobEnded, Result: Killed}},
			[]string{"working 7-9", "finishing 9-9", "worker:0 #0 a 4 6 7 9 stopped"},
		},
	} {
		got := outline(Summarise(append(start[:len(start):len(start)], test.then...), nil))
		if diff := cmp.Diff(append(startUp[:len(startUp):len(startUp)], test.want...), got); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestPhasesEndWhereTheJobDidAndNeverRunBackwards(t *testing.T) {
	job := &Job{ID: "job", Submitted: second(5), Accepted: second(1)} // the client's clock is ahead
	got := outline(Summarise([]Event{
		{Time: second(3), Kind: JobStarted, Job: job}, {Time: second(60), Kind: JobEnded, Result: Failed},
	}, nil))
	if diff := cmp.Diff([]string{"staging 5-5", "queueing 5-5", "allocating 5-60"}, got); diff != "" {
		t.Error(diff)
	}
	if empty := Summarise(nil, nil); empty.State != Unfinished || len(empty.Phases) > 0 {
		t.Errorf("got %+v", empty)
	}
}

func TestTheFirstFailureIsTheCauseAndNotItsSymptom(t *testing.T) {
	events := []Event{
		{Time: second(1), Kind: TaskEnded, Task: worker(0), Result: Failed, Text: "a peer has gone"},
		{Time: second(2), Kind: TaskEnded, Task: worker(1), Result: Failed, Text: "out of memory"},
		{Time: second(3), Kind: JobEnded, Task: worker(1), Result: Failed},
	}
	if first := Summarise(events, nil).FirstFailure; first.Task != worker(1) {
		t.Errorf("got %+v", first)
	}
	events[2] = Event{Time: second(3), Kind: Restarted, Blames: worker(1)}
	if first := Summarise(events, nil).FirstFailure; first.Task != worker(1) {
		t.Errorf("after a restart, got %+v", first)
	}
}

func TestStartUpEndsWithTheFirstTypeThatIsFed(t *testing.T) {
	events := []Event{{Time: second(0), Kind: JobStarted, Job: &Job{ID: "job", Submitted: second(0)}}}
	for task, firstBatch := range map[jobspec.TaskID]float64{worker(0): 4, worker(1): 6, {Type: jobspec.Chief}: 90} {
		events = append(events, Event{Time: second(1), Kind: TaskStarted, Task: task},
			Event{
				Time:   second(100),
				Kind:   TaskEnded,
				Task:   task,
				Result: Succeeded,
				Usage:  &Usage{FirstBatchSeconds: firstBatch},
			})
	}
	if got := outline(Summarise(events, nil)); got[3] != "initializing 1-7" {
		t.Errorf("got %q", got)
	}
}
