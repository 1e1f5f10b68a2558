package probe

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// machineWith returns a checker of a system that has only these files.
func machineWith(t *testing.T, files map[string]string) *checker {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	manifest := &jobmanifest.Manifest{Spec: &jobspec.Spec{Framework: jobspec.TensorFlow}}
	return &checker{
		root:     root,
		workDir:  root,
		manifest: manifest,
		findings: Findings{Facts: map[string]string{}},
		publish:  func(Findings) {},
	}
}

func want(t *testing.T, got check.Check, status check.Status, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Detail+" "+got.Fix, text) {
		t.Errorf("got %+v, want %s with %q", got, status, text)
	}
}

func TestAMachineIsJudgedByItsFiles(t *testing.T) {
	old := machineWith(t, map[string]string{
		"proc/cpuinfo": "model name\t: QEMU Virtual CPU\nflags\t\t: fpu sse2\n",
		"proc/meminfo": "MemTotal:  4194304 kB\nMemAvailable: 524288 kB\n",
	})
	want(t, old.checkProcessors(), check.Fail, "of QEMU Virtual CPU; it lacks AVX")
	want(t, old.checkMemory(), check.Pass, "4.0 GiB, of which 512 MiB is available")
	old.config.Offered.MemoryMB, old.manifest.Spec.Framework = 8192, jobspec.PyTorch
	want(t, old.checkMemory(), check.Warn, "Lower yarn.nodemanager.resource.memory-mb")
	want(t, old.checkProcessors(), check.Warn, "lacks AVX")
	want(t, machineWith(t, map[string]string{"proc/cpuinfo": "Features\t: fp asimd\n"}).checkProcessors(), check.Pass,
		"core")

	old.environ = []string{"LOCAL_DIRS=" + filepath.Join(old.root, "unmounted")}
	want(t, old.checkDisks(), check.Fail, "unmounted")
	t.Setenv("PATH", t.TempDir())
	want(t, old.checkSystem(t.Context()), check.Fail, "there is no bash")
}

func TestInfiniBandNeedsAPortADeviceAndLockedMemory(t *testing.T) {
	const port = "sys/class/infiniband/mlx5_0/ports/1/"
	files := map[string]string{}
	for _, step := range []struct {
		added  map[string]string
		status check.Status
		text   string
	}{
		{nil, check.Skip, "no adapter"},
		{map[string]string{port + "state": "1: DOWN\n"}, check.Warn, "mlx5_0 port 1 is down"},
		{
			map[string]string{
				port + "state":      "4: ACTIVE\n",
				port + "rate":       "100 Gb/sec (4X EDR)\n",
				port + "link_layer": "InfiniBand\n",
			}, check.Warn, "uverbs",
		},
		{
			map[string]string{
				"dev/infiniband/uverbs0": "", "proc/self/limits": "Max locked memory   65536   65536   bytes\n",
			}, check.Warn, "only 65536 bytes",
		},
		{
			map[string]string{"proc/self/limits": "Max locked memory   unlimited   unlimited   bytes\n"}, check.Pass,
			"active (InfiniBand, 100 Gb/sec (4X EDR))",
		},
	} {
		maps.Copy(files, step.added)
		want(t, machineWith(t, files).checkInfiniBand(), step.status, step.text)
	}
}

func TestGPUsAreComparedWithWhatYARNOffers(t *testing.T) {
	one := []gpu.Sample{{Device: gpu.Device{Name: "T4"}, MemoryTotal: 16 << 30}}
	for _, c := range []struct {
		found            gpu.Inventory
		offered, granted int
		status           check.Status
		text             string
		usable           bool
	}{
		{gpu.Inventory{}, 0, 0, check.Skip, "no NVIDIA card", false},
		{gpu.Inventory{}, 2, 1, check.Fail, "would run on the CPU", false},
		{gpu.Inventory{Cards: 1}, 0, 0, check.Warn, "no driver", false},
		{gpu.Inventory{Cards: 1}, 1, 1, check.Fail, "no driver", false},
		{gpu.Inventory{Cards: 2, Isolated: true}, 2, 1, check.Fail, "devices cgroup", false},
		{gpu.Inventory{Cards: 2, Isolated: true}, 2, 0, check.Warn, "none free", false},
		{gpu.Inventory{Devices: one}, 0, 0, check.Warn, "YARN offers none", false},
		{gpu.Inventory{Devices: one}, 1, 0, check.Warn, "none free", false},
		{gpu.Inventory{Devices: one}, 2, 1, check.Fail, "cards that do not exist", true},
		{gpu.Inventory{Devices: one, Isolated: true}, 2, 1, check.Pass, "isolates", true},
		{gpu.Inventory{Devices: one, Driver: "550.1"}, 1, 1, check.Pass, "1 × T4 of 16 GiB, driver 550.1", true},
	} {
		config := Config{Offered: yarn.Resources{GPUs: c.offered}, Granted: yarn.Resources{GPUs: c.granted}}
		got, usable := judgeGPUs(c.found, errors.New("no driver"), config, false)
		want(t, got, c.status, c.text)
		if usable != c.usable {
			t.Errorf("%+v: usable is %t", c, usable)
		}
	}
}

func TestPythonsStepsAreJudged(t *testing.T) {
	c := machineWith(t, nil)
	want(t, c.judgeStep(step{Name: "python"}), check.Warn, "no ssl")
	want(t, c.judgeStep(step{Name: "tensorflow", Facts: map[string]string{"version": "2.9.3"}}), check.Fail,
		"2.13 or newer")
	want(t, c.judgeStep(step{Name: "tensorflow", Facts: map[string]string{"version": "2.16.0-rc0"}}), check.Pass,
		"tf-keras")
	want(t, c.judgeStep(step{Name: "cuda", Error: "no GPU"}), check.Fail, "built without CUDA")
	c.addFact("tensorflow.cuda", "12.5")
	want(t, c.judgeStep(step{Name: "cuda", Error: "no GPU"}), check.Fail, "brings CUDA 12.5")
}

func TestAnInterpreterThatCannotTakeTheStepsIsExplained(t *testing.T) {
	for interpreter, text := range map[string]string{
		"no-such-python":               "command not found",
		"echo Python 2.7.18 >&2; true": "needs 3.9",
		"true":                         "it is not Python",
		"echo Python 3.12.1; true":     "Python got no further: it exited",
	} {
		c := machineWith(t, nil)
		c.manifest.Spec.Interpreter = interpreter
		c.checkPython(t.Context(), heldGPUs{})
		if len(c.findings.Checks) != 1 {
			t.Fatalf("%s: got %+v", interpreter, c.findings.Checks)
		}
		want(t, c.findings.Checks[0], check.Fail, text)
	}
}

func TestALogKeepsWholeLastLines(t *testing.T) {
	var log logTail
	_, _ = log.Write([]byte("password=" + strings.Repeat("x", maxLogBytes) + "\nlast\n"))
	if string(log.kept) != "last\n" {
		t.Errorf("kept %d bytes", len(log.kept))
	}
}

func TestOnlyThePeerItselfCountsAsReached(t *testing.T) {
	key := control.NewKey()
	server, err := control.Listen(t.Context(), key, "127.0.0.1", jobspec.PortRange{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	control.Handle(server, identify, func(context.Context, control.Nothing) (string, error) { return "a", nil })
	go server.Serve() //nolint:errcheck // the calls would fail
	call := func(key control.Key, container string) string {
		return callPeer(t.Context(), key, Peer{container, server.Address()})
	}
	if problem := call(key, "a"); problem != "" {
		t.Error(problem)
	}
	if problem := call(key, "b"); !strings.Contains(problem, "another node's probe") {
		t.Errorf("got %q", problem)
	}
	if problem := call(control.NewKey(), "a"); !strings.HasPrefix(problem, "the peer does not hold") {
		t.Errorf("got %q", problem)
	}
}
