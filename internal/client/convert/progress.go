package convert

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// unknownRows makes the bar a spinner.
const unknownRows = -1

// A progressBar shows on a terminal how many rows are done. Elsewhere it shows nothing.
type progressBar struct {
	terminal io.Writer

	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

func newProgressBar(to io.Writer) *progressBar {
	if file, isFile := to.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		return &progressBar{terminal: to}
	}
	return &progressBar{}
}

func (m *progressBar) start(title string, rows int) {
	m.finish()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.terminal != nil {
		m.bar = progressbar.NewOptions(rows,
			progressbar.OptionSetWriter(m.terminal), progressbar.OptionSetDescription("treadle: "+title),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(0))
	}
}

// withBar ignores errors, since a broken terminal is no reason to fail.
func (m *progressBar) withBar(use func(*progressbar.ProgressBar) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bar != nil {
		_ = use(m.bar)
	}
}

func (m *progressBar) add(rows int) {
	m.withBar(func(bar *progressbar.ProgressBar) error { return bar.Add(rows) })
}

// printAbove gives say a clean line. The bar comes back with the next rows.
func (m *progressBar) printAbove(show func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bar != nil {
		_ = m.bar.Clear() // a broken terminal is no reason to fail
	}
	show()
}

func (m *progressBar) finish() {
	m.withBar(func(bar *progressbar.ProgressBar) error {
		m.bar = nil
		return bar.Clear()
	})
}
