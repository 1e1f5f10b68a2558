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

func (p *progressBar) start(title string, rows int) {
	p.finish()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal != nil {
		p.bar = progressbar.NewOptions(rows,
			progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription("treadle: "+title),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(0))
	}
}

// withBar ignores errors, since a broken terminal is no reason to fail.
func (p *progressBar) withBar(use func(*progressbar.ProgressBar) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = use(p.bar)
	}
}

func (p *progressBar) add(rows int) {
	p.withBar(func(bar *progressbar.ProgressBar) error { return bar.Add(rows) })
}

// printAbove clears the bar, so that show prints on a clean line. The bar comes back with the next rows.
func (p *progressBar) printAbove(show func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear() // a broken terminal is no reason to fail
	}
	show()
}

func (p *progressBar) finish() {
	p.withBar(func(bar *progressbar.ProgressBar) error {
		p.bar = nil
		return bar.Clear()
	})
}
