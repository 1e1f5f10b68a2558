package gpu

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const oneCardXML = "echo '<nvidia_smi_log><gpu><uuid>GPU-smi</uuid></gpu></nvidia_smi_log>'"

func TestAFailingToolIsExplainedAndReplaced(t *testing.T) {
	for code, complaint := range map[string]string{
		"echo 'no driver' >&2; exit 1": "exit status 1: no driver",
		"echo 'on stdout'; exit 9":     "exit status 9: on stdout",
		"kill -KILL $$":                "signal: killed",
		"echo '[{'":                    "unexpected end of JSON",
		"head -c 9000000 /dev/zero":    "invalid character",
		`echo '[{"uuid": "N/A"}]'`:     `"N/A" is not a GPU's UUID`,

		`echo '[{"uuid": "GPU-a"}, {"uuid": "GPU-a"}]'`: "it lists GPU-a twice",
	} {
		tools := Tools{NVML: script(t, "nvml", code), SMI: script(t, smiName, "echo '<html></html>'")}
		_, err := newQuerier(tools, nil).query(t.Context())
		expectError(t, err, "treadle-nvml: "+complaint, "nvidia-smi: reading its XML")

		tools.SMI = script(t, smiName, oneCardXML)
		if found, err := newQuerier(tools, nil).query(t.Context()); err != nil || len(found) != 1 ||
			found[0].UUID != "GPU-smi" {
			t.Errorf("after %q: %v, %v", code, found, err)
		}
	}
}

func TestAHangingToolIsGivenUpAndNotAskedAgain(t *testing.T) {
	s := newQuerier(Tools{NVML: script(t, "nvml", "sleep 600"), SMI: script(t, smiName, oneCardXML)}, nil)
	s.nvml.timeout = 50 * time.Millisecond
	_, err := s.nvml.run(t.Context())
	expectError(t, err, "no answer in 50ms")
	await(t, "the tool to be reaped", func() bool { return s.nvml.abandoned.Load() == 0 })
	for range 2 {
		if found, err := s.query(t.Context()); err != nil || len(found) != 1 || found[0].UUID != "GPU-smi" {
			t.Fatalf("got %v, %v", found, err)
		}
		await(t, "the tool to be reaped", func() bool { return s.nvml.abandoned.Load() == 0 })
		s.nvml.path, s.nvml.timeout = script(t, "nvml", `echo '[{"uuid": "GPU-nvml"}]'`), toolTimeout
	}
}

func TestRunsDoNotPileUpBehindOneThatCannotBeKilled(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "ran")
	stuck := tool{path: script(t, "nvml", "touch "+mark), timeout: toolTimeout}
	stuck.abandoned.Add(1)
	_, err := stuck.run(t.Context())
	expectError(t, err, "still stuck")
	if _, err := os.Stat(mark); err == nil {
		t.Error("the tool ran")
	}
}

func TestAnAnswerCountsEvenIfTheCallerReapsTheTool(t *testing.T) {
	var done atomic.Bool
	var reaper sync.WaitGroup
	reaper.Go(func() {
		for !done.Load() {
			_, _ = syscall.Wait4(-1, nil, 0, nil)
		}
	})
	defer reaper.Wait()
	defer done.Store(true)
	s := newQuerier(Tools{NVML: script(t, "nvml", "exit 1"), SMI: script(t, smiName, oneCardXML)}, nil)
	for range 20 {
		if found, err := s.query(t.Context()); err != nil || len(found) != 1 {
			t.Fatalf("got %v, %v", found, err)
		}
	}
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
