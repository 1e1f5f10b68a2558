package gpu

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// A node has cards whose UUIDs no other test uses, since locks are shared by the whole machine.
type node struct {
	cards []reading
	tools Tools
	files deviceFiles
}

// newNode takes the number of processes on each card.
func newNode(t *testing.T, processes ...int) *node {
	t.Helper()
	n := &node{files: deviceFiles{usable: len(processes)}}
	for index, count := range processes {
		uuid := "GPU-" + rand.Text()
		n.cards = append(n.cards, reading{Sample{Device{uuid, "card", uuid}, 10 * index, mib, 2 * mib}, index, count})
	}
	n.tools = Tools{NVML: script(t, "nvml", `cat "$0.json"`), SMI: "absent-smi"}
	n.report(t, n.cards...)
	return n
}

func (n *node) report(t *testing.T, found ...reading) {
	t.Helper()
	text, err := json.Marshal(found)
	if err == nil {
		err = os.WriteFile(n.tools.NVML+".json", text, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) assign(ctx context.Context, count int, warn func(string), environ ...string) (*Assignment, error) {
	environ = append(environ, "PATH="+os.Getenv("PATH"))
	return assign(ctx, Request{Count: count, Warn: warn}, newQuerier(n.tools, environ), n.files)
}

func (n *node) mustAssign(t *testing.T, count int, environ ...string) (a *Assignment, warnings string) {
	t.Helper()
	a, err := n.assign(t.Context(), count, func(text string) { warnings += text + "\n" }, environ...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Release)
	return a, warnings
}

func (n *node) expectVisible(t *testing.T, a *Assignment, indexes ...int) {
	t.Helper()
	var uuids []string
	for _, index := range indexes {
		uuids = append(uuids, n.cards[index].UUID)
	}
	expect(t, map[string]string{"CUDA_VISIBLE_DEVICES": strings.Join(uuids, ",")}, a.Variables())
}

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestATaskWithoutGPUsSeesNoneAndRunsNoTool(t *testing.T) {
	tool := script(t, "tool", `touch "$0.ran"`)
	a, err := Assign(t.Context(), Request{Tools: Tools{tool, tool}})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Release()
	expect(t, map[string]string{"CUDA_VISIBLE_DEVICES": ""}, a.Variables())
	if samples, err := a.Sample(t.Context()); len(samples) > 0 || err != nil {
		t.Errorf("got %v, %v", samples, err)
	}
	if _, err := os.Stat(tool + ".ran"); err == nil {
		t.Error("a tool ran")
	}
	_, err = Assign(t.Context(), Request{Count: -1})
	expectError(t, err, "cannot assign -1 GPUs")
}

func TestTasksGetDistinctCardsAndIdleOnesFirst(t *testing.T) {
	n := newNode(t, 1, 0, 0, 0)
	first, warnings := n.mustAssign(t, 2)
	n.expectVisible(t, first, 1, 2)
	expect(t, "", warnings)
	second, warnings := n.mustAssign(t, 2)
	n.expectVisible(t, second, 3, 0)
	expect(t, "it got "+n.cards[0].UUID+", on which another program is computing; no idle GPU was free\n", warnings)
	first.Release()
	third, _ := n.mustAssign(t, 1)
	n.expectVisible(t, third, 1)
}

func TestSamplesAreOfTheTasksOwnDevices(t *testing.T) {
	n := newNode(t, 1, 0, 0)
	a, _ := n.mustAssign(t, 2)
	expect(t, []Device{n.cards[1].Device, n.cards[2].Device}, a.Devices())
	n.cards[2].Utilization = 99
	n.report(t, n.cards[0], n.cards[2])
	samples, err := a.Sample(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	expect(t, []Sample{{n.cards[1].Device, Unknown, Unknown, Unknown}, n.cards[2].Sample}, samples)
}

func TestAskingForMoreThanThereIs(t *testing.T) {
	n := newNode(t, 0)
	a, warnings := n.mustAssign(t, 3)
	n.expectVisible(t, a, 0)
	expect(t, "it asked for 3 GPUs, but this node has 1 GPU\n", warnings)

	a, warnings = n.mustAssign(t, 1, "CUDA_VISIBLE_DEVICES=")
	n.expectVisible(t, a)
	expect(t, "it asked for 1 GPU, but CUDA_VISIBLE_DEVICES=\"\" leaves it 0 GPUs\n", warnings)
}

func TestWhenNoToolWorks(t *testing.T) {
	for files, want := range map[deviceFiles]string{
		{}:                       "it asked for 1 GPU, but this node has no NVIDIA device; it will run on the CPU\n",
		{forbidden: 2}:           "it asked for 1 GPU, but may open none of this node's /dev/nvidia* files; it will run on the CPU\n",
		{usable: 1, isolated: 3}: "its GPUs cannot be measured: treadle-nvml: not found; nvidia-smi: not found\n",
	} {
		a, warnings := (&node{tools: Tools{SMI: "absent-smi"}, files: files}).mustAssign(t, 1)
		expect(t, want, warnings)
		expect(t, 0, len(a.Variables())+len(a.Devices()))
	}
	_, err := (&node{tools: Tools{SMI: "absent-smi"}, files: deviceFiles{usable: 2}}).assign(t.Context(), 1, nil)
	expectError(t, err, "nvidia-smi: not found", "tony.gpu-exec-path")

	n := newNode(t, 0)
	n.report(t)
	_, err = n.assign(t.Context(), 1, nil)
	expectError(t, err, "driver offers none")
}

func TestIsolatedDevicesAreLeftAlone(t *testing.T) {
	for _, test := range []struct {
		name, docker    string
		isolated, count int
		alone           bool
	}{
		{"a cgroup", "", 2, 2, true},
		{"Docker", "0,3", 0, 2, true},
		{"a fence around several containers", "", 2, 1, false},
		{"Docker around several containers", "0,3", 0, 1, false},
		{"the default of CUDA images", "all", 0, 2, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t, 0, 0)
			n.files.isolated = test.isolated
			a, warnings := n.mustAssign(t, test.count, "NVIDIA_VISIBLE_DEVICES="+test.docker)
			expect(t, test.alone, len(a.Variables()) == 0)
			expect(t, test.count, len(a.Devices()))
			expect(t, "", warnings)
		})
	}
}

func TestDeviceFilesAreCountedByWhatDeniesThem(t *testing.T) {
	folder := t.TempDir()
	answers := map[string]error{
		"nvidia0": nil, "nvidia1": unix.EPERM, "nvidia12": unix.EPERM, "nvidia2": unix.EACCES, "nvidiactl": nil,
		"nvidia-uvm": nil,
	}
	for name := range answers {
		if err := os.WriteFile(filepath.Join(folder, name), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	got := countDeviceFiles(folder, func(path string) error { return answers[filepath.Base(path)] })
	if want := (deviceFiles{usable: 1, isolated: 2, forbidden: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	expect(t, 4, countDeviceFiles(folder, checkAccess).usable)
}

func TestAnInheritedListIsThePool(t *testing.T) {
	n := newNode(t, 0, 0, 0)
	a, _ := n.mustAssign(t, 1, "CUDA_VISIBLE_DEVICES=0", "CUDA_VISIBLE_DEVICES=2,1")
	n.expectVisible(t, a, 2)

	found := []reading{
		{Sample: Sample{Device: Device{UUID: "GPU-ab", Card: "GPU-ab"}}, Index: 0},
		{Sample: Sample{Device: Device{UUID: "GPU-ac", Card: "GPU-ac"}}, Index: 1},
		{Sample: Sample{Device: Device{UUID: "MIG-x1", Card: "GPU-d"}}, Index: 2},
		{Sample: Sample{Device: Device{UUID: "MIG-x2", Card: "GPU-d"}}, Index: 2},
	}
	for list, want := range map[string]string{
		"1, 0": "GPU-ac GPU-ab", "0,GPU-ab": "GPU-ab", "0,-1,1": "GPU-ab", "7,0": "", "NoDevFiles": "",
		"GPU-a": "", "2": "MIG-x1 MIG-x2", "GPU-d": "MIG-x1 MIG-x2", "MIG-x2": "MIG-x2", "MIG-x": "",
	} {
		var got []string
		for _, device := range selectVisible(found, list) {
			got = append(got, device.UUID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %v, want %s", list, got, want)
		}
	}
}

func TestSeveralMIGInstancesAreWorthAWarning(t *testing.T) {
	n := newNode(t, 0, 0, 0)
	for i := range n.cards {
		n.cards[i].UUID, n.cards[i].Card = "MIG-"+rand.Text(), "GPU-whole"
	}
	n.report(t, n.cards...)
	_, warnings := n.mustAssign(t, 1)
	expect(t, "", warnings)
	a, warnings := n.mustAssign(t, 2)
	n.expectVisible(t, a, 1, 2)
	expect(t, true, strings.Contains(warnings, "may be able to use only one"))
}

func TestAWaitingTaskSaysWhyAndHoldsNothing(t *testing.T) {
	n := newNode(t, 0, 0)
	holder, _ := n.mustAssign(t, 1)
	reason := fmt.Sprintf("process %d of user %d holds %s", os.Getpid(), os.Geteuid(), n.cards[0].UUID)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := n.assign(ctx, 2, func(string) { cancel() })
	expectError(t, err, "waiting for 2 GPUs", reason, "context canceled")

	var warnings []string
	a, err := n.assign(t.Context(), 2, func(text string) {
		warnings = append(warnings, text)
		free, err := tryLock(n.cards[1].UUID)
		if err != nil {
			t.Fatal("the waiting task keeps the free card:", err)
		}
		free.release()
		holder.Release()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Release()
	n.expectVisible(t, a, 0, 1)
	expect(t, []string{"it is waiting for 2 GPUs: " + reason}, warnings)
}

func TestCompetingTasksNeverShareACardAndAllGetTheirTurn(t *testing.T) {
	n := newNode(t, 0, 0, 0)
	var users [3]atomic.Int32
	var tasks sync.WaitGroup
	for task := range 8 {
		tasks.Go(func() {
			// Each prefers the cards in another order, which is how deadlocks come about.
			a, err := n.assign(t.Context(), 2, nil,
				fmt.Sprintf("CUDA_VISIBLE_DEVICES=%d,%d,%d", task%3, (task+1)%3, (task+2)%3))
			if err != nil {
				t.Error(err)
				return
			}
			defer a.Release()
			for index, card := range n.cards {
				if slices.Contains(a.Devices(), card.Device) {
					if users[index].Add(1) > 1 {
						t.Error("two tasks have card", index)
					}
					defer users[index].Add(-1)
				}
			}
			if samples, err := a.Sample(t.Context()); len(samples) != 2 {
				t.Errorf("got %v, %v", samples, err)
			}
		})
	}
	tasks.Wait()
}
