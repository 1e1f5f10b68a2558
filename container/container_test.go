package container

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/history"
	"github.com/treadle-ml/treadle/internal/identity"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func environmentOf(task jobspec.TaskID, inherited ...string) map[string]string {
	spec, _, err := jobspec.Build(&jobspec.Flags{
		Executes: "run", ShellEnv: []string{"PYTHONPATH=mine", "TF_CONFIG=mine", "A=mine"},
		Conf: []string{"tony.worker.instances=2", "tony.worker.gpus=1", "tony.ps.instances=1", "tony.evaluator.instances=1", "tony.tensorboard.instances=1"},
	})
	r := &runner{manifest: &staging.Manifest{Spec: must(spec, err), User: identity.User{Name: "submitter"}}, kind: spec.Type(task.Type), workDir: "/container"}
	r.Task = task
	cluster := map[string][]string{"worker": {"a:1", "b:2"}, "ps": {"c:3"}, "evaluator": {"d:4"}, "tensorboard": {"e:5"}}
	variables := map[string]string{}
	for _, pair := range must(r.environment(inherited, cluster, nil)) {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}

func TestAWorkersEnvironment(t *testing.T) {
	got := environmentOf(jobspec.TaskID{Type: "worker", Index: 1}, "A=node", "B=node", "MALLOC_ARENA_MAX=4", "IS_CHIEF=true", "HADOOP_USER_NAME=yarn")
	delete(got, "CLUSTER_SPEC")
	want := map[string]string{
		"A": "mine", "B": "node", "HADOOP_USER_NAME": "submitter", "JOB_ID": "", "JOB_NAME": "worker", "TASK_INDEX": "1", "TASK_NUM": "3",
		"PYTHONPATH": "/container/__treadle__/python:mine", "PYTHONUNBUFFERED": "1", "TREADLE_TASK_FILE": "/container/__treadle_task__",
		"TF_CONFIG": `{"cluster":{"ps":["c:3"],"worker":["a:1","b:2"]},"task":{"index":1,"type":"worker"}}`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheEvaluatorSeesItselfAndNoGPU(t *testing.T) {
	got := environmentOf(jobspec.TaskID{Type: "evaluator"}, "CUDA_VISIBLE_DEVICES=0")
	var config struct{ Cluster map[string][]string }
	if err := json.Unmarshal([]byte(got["TF_CONFIG"]), &config); err != nil || len(config.Cluster) != 3 || config.Cluster["evaluator"] == nil {
		t.Errorf("got %s", got["TF_CONFIG"])
	}
	if devices, set := got["CUDA_VISIBLE_DEVICES"]; !set || devices != "" {
		t.Errorf("it sees the GPUs %q", devices)
	}
}

func TestAReservedPortIsOnlyForAServerThatMeansIt(t *testing.T) {
	port := must(reservePort())
	defer port.release()
	plain := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	defer unix.Close(plain) //nolint:errcheck // not under test
	if unix.Bind(plain, &unix.SockaddrInet4{Port: port.number, Addr: [4]byte{127, 0, 0, 1}}) == nil {
		t.Error("the port is not held")
	}
	// Go's servers set SO_REUSEADDR, as gRPC's do.
	_ = must(new(net.ListenConfig).Listen(t.Context(), "tcp", port.address("127.0.0.1"))).Close()
}

func TestOnlyGPUDevicesThatOpenAreCounted(t *testing.T) {
	devices := t.TempDir()
	for _, name := range []string{"nvidia0", "nvidia12", "nvidiactl", "nvidia-uvm"} {
		_ = must(os.Create(filepath.Join(devices, name))).Close()
	}
	_ = os.Symlink("denied", filepath.Join(devices, "nvidia1"))
	if got := countGPUs(devices); got != 2 {
		t.Errorf("counted %d", got)
	}
}

func TestSourceIsCopiedWritableAndNeverThroughALink(t *testing.T) {
	source, work, cache := t.TempDir(), t.TempDir(), t.TempDir()
	for _, name := range []string{"pkg/a.py", "venv/b.py"} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o700)
		_ = os.WriteFile(filepath.Join(source, name), []byte(name), 0o500)
	}
	_ = os.Symlink(cache, filepath.Join(work, "venv"))
	var warnings []string
	if err := copySource(source, work, func(message string) { warnings = append(warnings, message) }); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Lstat(filepath.Join(work, "pkg/a.py"))).Mode(); !mode.IsRegular() || mode&0o700 != 0o700 {
		t.Errorf("the copy is %s", mode)
	}
	if len(must(os.ReadDir(cache))) != 0 || len(warnings) != 1 {
		t.Errorf("the shared environment was written to, or nobody was told: %q", warnings)
	}
}

func TestOutputIsLoggedWholeAndPassedOnByLines(t *testing.T) {
	logs, box := t.TempDir(), newOutbox(control.Runner{})
	output := must(captureOutput(logs, box, 2))
	written := "one\r\n10%\r100%\n\n" + strings.Repeat("x", maxLineBytes+1) + "\nno end"
	must(output.stdout.WriteString(written))
	must(output.stderr.WriteString("banner\nTraceback\nValueError\n"))
	if last := output.finish(); !slices.Equal(last, []string{"Traceback", "ValueError"}) {
		t.Errorf("stderr ends with %q", last)
	}
	var lines []string
	for events, _ := box.take(); len(events) > 0; events = events[1:] {
		if events[0].Stream == history.Stdout {
			lines = append(lines, events[0].Text)
		}
	}
	if !slices.Equal(lines, []string{"one", "100%", "", strings.Repeat("x", maxLineBytes), "x", "no end"}) {
		t.Errorf("got %.20q", lines)
	}
	if string(must(os.ReadFile(filepath.Join(logs, "execution.out")))) != written {
		t.Error("the log differs from what was written")
	}
}

func TestALineWithoutAnEndIsShownWhileTheTaskRuns(t *testing.T) {
	box := newOutbox(control.Runner{})
	output := must(captureOutput(t.TempDir(), box, 0))
	defer output.finish()
	must(output.stdout.WriteString("loading...\xe2\x82"))
	<-box.wake
	if events, _ := box.take(); len(events) != 1 || events[0].Text != "loading..." {
		t.Errorf("got %v", events)
	}
}

func TestAnOutboxThatNobodyEmptiesKeepsTheNewest(t *testing.T) {
	box := newOutbox(control.Runner{})
	for i := range 40 {
		box.print(history.Stdout, fmt.Sprint(i, strings.Repeat(" ", 1<<20)))
	}
	events, _ := box.take()
	if !strings.Contains(events[0].Text, "25 lines came too fast") || !strings.HasPrefix(events[1].Text, "25 ") {
		t.Errorf("got %.40q, then %.4q", events[0].Text, events[1].Text)
	}
}
