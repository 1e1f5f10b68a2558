package spec

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestASmallPlainNumberIsNotTakenForMegabytes(t *testing.T) {
	for _, key := range []string{
		"tony.worker.memory", "tony.ps.memory", "tony.am.memory", "tony.task.max-total-memory",
	} {
		if _, err := Settings(&Flags{Conf: []string{key + "=4"}}); err == nil ||
			!strings.Contains(err.Error(), "write 4g for gigabytes, or 4m") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	for value, want := range map[string]int64{"4g": 4096, "4m": 4, "4096": 4096, "256": 256} {
		spec := mustBuild(t, "--executes=true", "--conf=tony.worker.memory="+value)
		if got := spec.Type(Worker).Resources.MemoryMB; got != want {
			t.Errorf("%s gives %d MB", value, got)
		}
	}
}

// wordsOf splits text as a shell does.
func wordsOf(t *testing.T, text string) []string {
	words, err := exec.CommandContext(t.Context(), "bash", "-c", `printf '%s\0' `+text).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")
}

func TestTheSuggestedTaskParamsGiveAScriptItsFlags(t *testing.T) {
	for _, test := range []struct{ given, want []string }{
		{[]string{"--epochs", "3", "--local", "--lr=0.1"}, []string{"--epochs", "3", "--lr=0.1"}},
		{[]string{"--task_params", "-v", "--title", "it's $HOME", ""}, []string{"-v", "--title", "it's $HOME", ""}},
		{[]string{"--", "--debugs"}, []string{"--debugs"}},
		{[]string{"data.csv"}, []string{"data.csv"}},
	} {
		_, err := ParseFlags(append([]string{"--executes", "train.py"}, test.given...))
		if err == nil {
			t.Fatalf("%q is accepted", test.given)
		}
		_, fix, _ := strings.Cut(err.Error(), "If it is for your script, write ")
		flags, err := ParseFlags(wordsOf(t, fix))
		if err != nil {
			t.Fatal(err)
		}
		if got := wordsOf(t, flags.TaskParams); !slices.Equal(got, test.want) {
			t.Errorf("%s gives the script %q", fix, got)
		}
	}
}
