package proc

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTrafficOnASocketIsCounted(t *testing.T) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close() //nolint:errcheck // not under test
	sender := must(new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String()))
	receiver := must(listener.Accept())
	defer func() { _, _ = sender.Close(), receiver.Close() }()
	self := process{Proc: must(procfs.Self())}
	before := self.socketBytes()
	must(sender.Write(make([]byte, 5000)))
	must(io.ReadFull(receiver, make([]byte, 5000)))
	if _, err := unix.PidfdGetfd(-1, 0, 0); !errors.Is(err, unix.EBADF) {
		t.Skipf("this kernel lends no descriptors: %v", err)
	}
	if counted := self.socketBytes() - before; counted < 5000 {
		t.Errorf("%d bytes are counted", counted)
	}
}

func TestAChildIsMeasuredWhateverItsName(t *testing.T) {
	program := filepath.Join(t.TempDir(), "a) 1 (b")
	if err := os.Symlink(must(exec.LookPath("bash")), program); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), program, "-c", "echo started; read")
	input, output := must(child.StdinPipe()), must(child.StdoutPipe())
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), child.Wait() }()
	must(io.ReadFull(output, make([]byte, len("started"))))

	if found := descendants(); len(found) != 1 || found[0].PID != child.Process.Pid {
		t.Errorf("the descendants are %v", found)
	}
	if task := ReadTaskUsage(); task.Resident < 100<<10 || task.Virtual < task.Resident {
		t.Errorf("the child uses %+v", task)
	}
	if own := ReadRunnerUsage(); own.Resident < 1<<20 || own.Peak < own.Resident/2 || own.Virtual < own.Resident {
		t.Errorf("this process uses %+v", own)
	}
}
