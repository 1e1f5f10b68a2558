package staging

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSlowWorkGetsABarOnATerminal(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer screen.Close() //nolint:errcheck // it was only read
	check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	check(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	check(t, err)

	meter := newMeter(tty, "uploading env.zip", 1000)
	meter.started = meter.started.Add(-barDelay)
	meter.add(500)
	meter.finish()
	check(t, tty.Close())
	shown, _ := io.ReadAll(screen)
	if !bytes.Contains(shown, []byte("uploading env.zip  50%")) || bytes.Contains(shown, []byte("\n")) {
		t.Errorf("%q", shown)
	}
}

func TestWithoutATerminalOnlyABigUploadGetsALine(t *testing.T) {
	u := newUser(t)
	u.local = false
	u.write("small", large)
	check(t, os.Truncate(u.write("big", ""), announcedBytes))
	var log strings.Builder
	for range 2 {
		check(t, u.plan(shipping("small", "big")).Stage(t.Context(), &log))
	}
	if log.String() != "treadle: uploading big (67 MB)\n" {
		t.Errorf("%q", log.String())
	}
}
