package jobspec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func build(args ...string) (*Spec, []string, error) {
	flags, err := ParseFlags(args)
	if err != nil {
		return nil, nil, err
	}
	return Build(flags)
}

func mustBuild(t *testing.T, args ...string) *Spec {
	t.Helper()
	spec, _, err := build(append(args, "--conf", "tony.worker.instances=2")...)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestHowTheCommandIsBuilt(t *testing.T) {
	source := t.TempDir()
	if err := os.WriteFile(filepath.Join(source, "own.py"), []byte("#!/bin/python\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"a":                          {"-executes", "a", "--executes", "ignored"},
		"b --steps 10":               {"--executes=b", "-task_params", `"--steps 10"`},
		`c "x" "y"`:                  {"-executes=c", `--task_params="x" "y"`},
		"python3 t.py":               {"--executes", "t.py"},
		"own.py":                     {"--executes", "own.py", "--src_dir", source},
		"py t.py":                    {"--executes", "t.py", "--python_binary_path", "py"},
		"venv/bin/python t.py":       {"--executes", "t.py", "--python_venv", "v.zip"},
		"venv/tf/bin/python3 t.py":   {"--executes", "t.py", "--python_venv", "v.zip", "--python_binary_path", "tf/bin/python3"},
		"/usr/bin/python3 t.py":      {"--executes", "t.py", "--python_venv", "v.zip", "--python_binary_path", "/usr/bin/python3"},
		"the type's own, as written": {"--executes", "t.py", "--task_params", "x", "--conf", "tony.worker.command=the type's own, as written"},
	} {
		if got := mustBuild(t, args...).Type(Worker).Command; got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tony.xml")
	var properties string
	for _, pair := range [][2]string{
		{"tony.worker.instances", "9"}, {"tony.worker.memory", "4G"}, {"tony.ps.instances", "1"}, {"tony.evaluator.instances", "0"},
		{"tony.execution.envs", "A=0,1,B=file"}, {"tony.application.timeout", "1500"}, {"tony.task.executor.jvm.opts", "-Xmx1g"},
	} {
		properties += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pair[0], pair[1])
	}
	if err := os.WriteFile(file, []byte("<configuration>"+properties+"</configuration>"), 0o600); err != nil {
		t.Fatal(err)
	}
	spec, warnings, err := build("--conf_file", file, "--executes", "run", "--conf", "tony.worker.instances=2", "--conf", "tony.worker.gpus=1",
		"--conf", "tony.execution.envs=C=x=y", "--shell_env", "B=a,Z=b", "--container_env", "B=weakest", "--conf", "treadle.control.ports=7000-7009")
	if err != nil {
		t.Fatal(err)
	}
	got := []any{spec.Types, spec.Env, spec.Timeout, spec.ControlPorts, warnings}
	want := []any{
		[]TaskType{{"ps", 1, Resources{2048, 1, 0}, "run", Untracked}, {"worker", 2, Resources{4096, 1, 1}, "run", Tracked}},
		map[string]string{"A": "0,1", "B": "a,Z=b", "C": "x=y"},
		1500 * time.Millisecond,
		PortRange{7000, 7009},
		[]string{"tony.task.executor.jvm.opts has no effect"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreUsageErrors(t *testing.T) {
	for want, args := range map[string][]string{
		`"--src" is not a flag`:              {"--src", "x"},
		`"stray" is not a flag`:              {"stray"},
		`"" is not a flag`:                   {""},
		"--src_dir needs a value: DIR":       {"--src_dir"},
		"write --task_params=--local":        {"--task_params", "--local"},
		"--local takes no value":             {"--local=false"},
		`is "1.5g", but must be a size`:      {"--conf", "tony.worker.memory=1.5g"},
		`tony.worker.gpus is "-1"`:           {"--conf", "tony.worker.gpus=-1"},
		"a duration with its unit":           {"--conf", "treadle.stop.grace=30"},
		"a port, or a range":                 {"--conf", "treadle.control.ports=9-8"},
		"treadle.stagin.dir is not a settin": {"--conf", "treadle.stagin.dir=x"},
		"no task to wait for":                {"--conf", "tony.application.untracked.jobtypes=worker"},
		"a task type is a letter":            {"--conf", "tony.a:b.instances=1"},
		"not the name of an environment":     {"--shell_env", "A B=1"},
		"one chief at most":                  {"--conf", "tony.chief.instances=2"},
		"--conf_file":                        {"--conf_file", "missing.xml"},
	} {
		_, _, err := build(append([]string{"--executes", "run", "--conf", "tony.worker.instances=1"}, args...)...)
		if _, isUsage := errors.AsType[UsageError](err); !isUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestWhoSharesAndWhoIsChief(t *testing.T) {
	for want, extra := range map[string][]string{
		"[worker:0 worker:1] true":          {"ps", "evaluator"},
		"[chief:0 worker:0 worker:1] false": {"chief"},
		"[worker:0 worker:1] false":         {"chief", "ps"},
	} {
		args := []string{"--executes", "run"}
		for _, name := range extra {
			args = append(args, "--conf", "tony."+name+".instances=1")
		}
		spec := mustBuild(t, args...)
		if got := fmt.Sprint(spec.Sharers(), spec.IsChief(TaskID{Worker, 0})); got != want {
			t.Errorf("%v: got %s", extra, got)
		}
	}
}

func TestTheManualListsEverySettingWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range append(new(draft).settings(), (&TaskType{Name: "TYPE"}).settings()...) {
		row := fmt.Sprintf("| `%s` |", each.key)
		if each.fallback != "" {
			row += fmt.Sprintf(" `%s` |", each.fallback)
		}
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/configuration.md lacks the row %s", row)
		}
	}
}
