package staging

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// barDelay is how long work goes on before it gets a bar.
	barDelay = 300 * time.Millisecond
	// announcedBytes is the size from which an upload is announced by a line of text, if there is no terminal for a
	// bar.
	announcedBytes = 64 << 20
)

// A meter is a progress bar that appears on a terminal once reading has taken a while. A nil meter shows nothing.
type meter struct {
	to          io.Writer
	title       string
	done, total int64
	started     time.Time
	bar         *progressbar.ProgressBar
}

func newMeter(to io.Writer, title string, total int64) *meter {
	if file, ok := to.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || total == 0 {
		return nil
	}
	return &meter{to: to, title: "treadle: " + title, total: total, started: time.Now()}
}

func (m *meter) add(n int) {
	if m == nil {
		return
	}
	m.done += int64(n)
	if m.bar == nil && time.Since(m.started) < barDelay {
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(m.total,
			progressbar.OptionSetWriter(m.to),
			progressbar.OptionSetDescription(m.title),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish())
	}
	_ = m.bar.Set64(min(m.done, m.total-1)) // a broken terminal is no reason to fail
}

func (m *meter) finish() {
	if m != nil && m.bar != nil {
		_ = m.bar.Finish() // a broken terminal is no reason to fail
	}
}

// A meteredReader advances a meter, and fails once its context has ended.
type meteredReader struct {
	ctx   context.Context
	from  io.Reader
	meter *meter
}

func (r meteredReader) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(into)
	r.meter.add(n)
	return n, err
}
