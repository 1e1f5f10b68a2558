package container

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAReservedPortIsOnlyForAServerThatMeansIt(t *testing.T) {
	port := must(reservePort(false))
	defer port.release()
	plain := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	defer unix.Close(plain) //nolint:errcheck // not under test
	if unix.Bind(plain, &unix.SockaddrInet4{Port: port.number, Addr: [4]byte{127, 0, 0, 1}}) == nil {
		t.Error("the port is not held")
	}
	// Go's servers set SO_REUSEADDR, as gRPC's do.
	_ = must(new(net.ListenConfig).Listen(t.Context(), "tcp", addressOf("127.0.0.1", port.number))).Close()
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
	output := must(captureOutput(logs, "", box, 2, true))
	written := "one\r\n10%\r100%\n\n" + strings.Repeat("x", maxLineBytes+1) + "\nno end"
	must(output.stdout.WriteString(written))
	must(output.stderr.WriteString("banner\nTraceback\nValueError\n"))
	output.finish()
	if !slices.Equal(output.stderrTail.lines(), []string{"Traceback", "ValueError"}) {
		t.Errorf("stderr ends with %q", output.stderrTail.lines())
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
	output := must(captureOutput(t.TempDir(), "", box, 0, false))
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

func TestTheTailKeepsTheEndOfATracebackThatNoiseHasFollowed(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File a\n    f()\n  File b\n    g()\n"
	last := tail{limit: 3}
	last.add(traceback + "ValueError: real\nnoise")
	if diff := cmp.Diff([]string{"    g()", "ValueError: real", "noise"}, last.lines()); diff != "" {
		t.Error(diff)
	}
	last.add("Exception ignored in: <function>\n" + traceback + "TypeError: at exit")
	if diff := cmp.Diff([]string{
		"    f()", "  File b", "    g()", "ValueError: real", "…", "  File b", "    g()", "TypeError: at exit",
	}, last.lines()); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCountsAsActivity(t *testing.T) {
	start := time.Unix(0, 0)
	for name, test := range map[string]struct {
		reading
		idle, quiet bool
	}{
		"polling": {
			reading{cpu: 200 * time.Millisecond, transferred: 9000, gpus: []gpu.Sample{{Utilization: gpu.Unknown}}},
			true, true,
		},
		"computing": {reading{cpu: time.Second}, false, true},
		"uploading": {reading{transferred: 10 << 20}, false, true},
		"a kernel":  {reading{gpus: []gpu.Sample{{Utilization: 40}}}, false, true},
		"printing":  {reading{printed: 1}, false, false},
		"watching":  {reading{feeds: feed.Activity{Watching: true}}, false, false},
		"a batch":   {reading{feeds: feed.Activity{Batches: 1}}, false, false},
	} {
		test.at = start.Add(10 * time.Second)
		if got := newSampler(start, ownUse{}).add(test.reading); got.Idle > 0 != test.idle ||
			got.Quiet > 0 != test.quiet {
			t.Errorf("%s: idle for %s and quiet for %s", name, got.Idle, got.Quiet)
		}
	}
}

func TestUsageIsSummedOverSamples(t *testing.T) {
	samples := newSampler(time.Unix(0, 0), ownUse{})
	samples.add(reading{
		at:       time.Unix(1, 0),
		cpu:      time.Second,
		resident: 9 << 20,
		gpus:     []gpu.Sample{{Utilization: 100, MemoryUsed: 5 << 20}},
	})
	got := samples.add(reading{
		at:       time.Unix(2, 0),
		cpu:      3 * time.Second,
		resident: 1 << 20,
		gpus:     []gpu.Sample{{Utilization: 50, MemoryUsed: gpu.Unknown}},
	})
	if want := (history.Usage{
		PeakMemoryMB: 9, CPUSeconds: 3, GPUPercent: 75, PeakGPUMemoryMB: 5, SampledGPUs: 1,
	}); got.Usage != want {
		t.Errorf("got %+v", got.Usage)
	}
}

func TestTrafficOnASocketIsCounted(t *testing.T) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close() //nolint:errcheck // not under test
	sender := must(new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String()))
	receiver := must(listener.Accept())
	defer func() { _, _ = sender.Close(), receiver.Close() }()
	self := process{pid: os.Getpid()}
	before := self.sentAndReceived()
	must(sender.Write(make([]byte, 5000)))
	must(io.ReadFull(receiver, make([]byte, 5000)))
	if _, err := unix.PidfdGetfd(-1, 0, 0); !errors.Is(err, unix.EBADF) {
		t.Skipf("this kernel lends no descriptors: %v", err)
	}
	if counted := self.sentAndReceived() - before; counted < 5000 {
		t.Errorf("%d bytes are counted", counted)
	}
}

func TestSkippingToTheEndKeepsWarnings(t *testing.T) {
	box := newOutbox(control.Runner{})
	box.warn("kept")
	for i := range 9 {
		box.print(history.Stdout, fmt.Sprint(i, strings.Repeat(" ", 50<<10)))
	}
	box.skipToEnd()
	var texts []string
	for events, _ := box.take(); len(events) > 0; events = events[1:] {
		texts = append(texts, strings.TrimSpace(events[0].Text))
	}
	if diff := cmp.Diff([]string{"(7 lines came too fast to be passed on)", "kept", "7", "8"}, texts); diff != "" {
		t.Error(diff)
	}
}
