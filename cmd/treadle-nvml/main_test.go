//go:build cgo

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/gpu"
)

const mib = 1 << 20

// The test binary serves as treadle-nvml too, which saves compiling go-nvml once more.
func TestMain(m *testing.M) {
	if os.Getenv("FAKE_NVML_NODE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A node has the library of testdata/nvml.c, and no nvidia-smi until one is written to its folder.
type node struct {
	gpu.Request
	name, folder string
}

func newNode(t *testing.T, cards string, compilerFlags ...string) *node {
	t.Helper()
	n := &node{name: rand.Text(), folder: t.TempDir()}
	flags := []string{
		"-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", filepath.Join(n.folder, "libnvidia-ml.so.1"),
		"testdata/nvml.c",
	}
	if output, err := exec.CommandContext(t.Context(), "cc", append(flags, compilerFlags...)...).
		CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	n.Tools = gpu.Tools{NVML: self, SMI: n.folder}
	n.Environ = []string{
		"LD_LIBRARY_PATH=" + n.folder, "FAKE_NVML_NODE=" + n.name, "FAKE_NVML_CARDS=" + cards,
		"GORACE=atexit_sleep_ms=0",
	}
	return n
}

func (n *node) card(index int) gpu.Device {
	uuid := fmt.Sprintf("GPU-%s-%d", n.name, index)
	return gpu.Device{UUID: uuid, Name: "Fake A100", Card: uuid}
}

func (n *node) instance(index, slot int) gpu.Device {
	return gpu.Device{
		UUID: fmt.Sprintf("MIG-%s-%d-%d", n.name, index, slot), Name: "Fake A100 MIG 1g.5gb", Card: n.card(index).UUID,
	}
}

func (n *node) expectSamples(t *testing.T, want ...gpu.Sample) {
	t.Helper()
	n.Count = len(want)
	assignment, err := gpu.Assign(t.Context(), n.Request)
	if err != nil {
		t.Fatal(err)
	}
	defer assignment.Release()
	got, err := assignment.Sample(t.Context())
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, samples (-want +got):\n%s", err, diff)
	}
}

func TestCardsAndInstancesAreFoundAndMeasured(t *testing.T) {
	n := newNode(t, "bdim")
	n.expectSamples(t,
		gpu.Sample{Device: n.card(2), MemoryTotal: 40960 * mib},
		gpu.Sample{Device: n.instance(3, 0), Utilization: gpu.Unknown, MemoryTotal: 5120 * mib},
		gpu.Sample{Device: n.instance(3, 2), Utilization: gpu.Unknown, MemoryTotal: 5120 * mib},
		gpu.Sample{Device: n.card(0), Utilization: 87, MemoryUsed: 9000 * mib, MemoryTotal: 40960 * mib},
	)
}

func TestIndexesCountOnlyTheCardsThatCanBeReached(t *testing.T) {
	n := newNode(t, "dii")
	n.Environ = append(n.Environ, "CUDA_VISIBLE_DEVICES=1")
	n.expectSamples(t, gpu.Sample{Device: n.card(2), MemoryTotal: 40960 * mib})
}

func TestAnOldDriverIsNotAskedForWhatItLacks(t *testing.T) {
	n := newNode(t, "bi", "-DOLD_DRIVER")
	n.expectSamples(t,
		gpu.Sample{Device: n.card(1), MemoryUsed: 400 * mib, MemoryTotal: 40960 * mib},
		gpu.Sample{Device: n.card(0), Utilization: 87, MemoryUsed: 9400 * mib, MemoryTotal: 40960 * mib},
	)
}

func TestNvidiaSMIStandsInForABrokenLibrary(t *testing.T) {
	for _, test := range []struct{ name, cards, fault, flag, complaint string }{
		{"crash", "i", "crash", "-O0", "SIGSEGV"},
		{"no driver", "i", "no-driver", "-O0", "starting libnvidia-ml.so.1: Driver Not Loaded"},
		{"every card denied", "d", "", "-O0", "GPU 0: Insufficient Permissions"},
		{"a function is missing", "i", "", "-DnvmlDeviceGetUUID=other", "undefined symbol: nvmlDeviceGetUUID"},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := newNode(t, test.cards, test.flag)
			n.Environ = append(n.Environ, "FAKE_NVML_FAULT="+test.fault)
			alone := exec.CommandContext(t.Context(), n.Tools.NVML)
			alone.Env = n.Environ
			if output, err := alone.CombinedOutput(); err == nil || !strings.Contains(string(output), test.complaint) {
				t.Errorf("it ended with %v and printed %s", err, output)
			}

			card := n.card(7)
			script := fmt.Sprintf("#!/bin/sh\necho '<nvidia_smi_log><gpu><uuid>%s</uuid><product_name>%s</product_name></gpu></nvidia_smi_log>'", card.UUID, card.Name)
			if err := os.WriteFile(filepath.Join(n.folder, "nvidia-smi"), []byte(script), 0o755); err != nil {
				t.Fatal(err)
			}
			n.expectSamples(t, gpu.Sample{
				Device: card, Utilization: gpu.Unknown, MemoryUsed: gpu.Unknown, MemoryTotal: gpu.Unknown,
			})
		})
	}
}

func TestAHangingLibraryIsKilled(t *testing.T) {
	n := newNode(t, "i")
	pidFile := filepath.Join(n.folder, "pid")
	n.Count, n.Environ = 1, append(n.Environ, "FAKE_NVML_FAULT=hang", "FAKE_NVML_PID_FILE="+pidFile)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := gpu.Assign(ctx, n.Request)
		ended <- err
	}()
	var pid int
	await(t, "the library to hang", func() bool {
		text, _ := os.ReadFile(pidFile)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	await(t, "its process to end", func() bool { return syscall.Kill(pid, 0) != nil })
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
