package container

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/history"
)

const (
	maxLineBytes = 64 << 10
	// partialLineDelay is how long a line without an end, such as a progress bar, waits to be shown.
	partialLineDelay = time.Second
	// drainTimeout is for a pipe that a process outside the task still holds.
	drainTimeout = 2 * time.Second
	// maxQuotedBytes keeps a failure's lines within what YARN stores of diagnostics.
	maxQuotedBytes = 2000
)

// A capture copies a task's output to the container's logs, whole, and to the outbox, by lines.
type capture struct {
	// stdout and stderr are for the task to write to.
	stdout, stderr *os.File

	readEnds   []*os.File
	copiers    sync.WaitGroup
	lastStderr []string
}

func captureOutput(logDir string, outbox *outbox, stderrLines int) (_ *capture, err error) {
	c := &capture{}
	c.stdout, err = c.open(filepath.Join(logDir, "execution.out"), func(line string) { outbox.print(history.Stdout, line) })
	if err == nil {
		c.stderr, err = c.open(filepath.Join(logDir, "execution.err"), func(line string) {
			outbox.print(history.Stderr, line)
			if len(line) > maxQuotedBytes {
				line = line[:maxQuotedBytes] + "…"
			}
			c.lastStderr = append(c.lastStderr, line)
			c.lastStderr = c.lastStderr[max(0, len(c.lastStderr)-stderrLines):]
		})
	}
	if err != nil {
		c.finish()
		return nil, err
	}
	return c, nil
}

func (c *capture) open(logName string, emit func(line string)) (*os.File, error) {
	log, err := os.Create(logName)
	if err != nil {
		return nil, err
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	c.readEnds = append(c.readEnds, readEnd)
	c.copiers.Go(func() {
		copyLines(readEnd, log, emit)
		_ = log.Close() // see copyLines
	})
	return writeEnd, nil
}

// finish waits for the rest of the output, and returns the last lines of stderr.
func (c *capture) finish() []string {
	_, _ = c.stdout.Close(), c.stderr.Close() // closing a pipe loses nothing
	closeReadEnds := func() {
		for _, readEnd := range c.readEnds {
			_ = readEnd.Close()
		}
	}
	defer closeReadEnds()
	defer time.AfterFunc(drainTimeout, closeReadEnds).Stop()
	c.copiers.Wait()
	return c.lastStderr
}

func copyLines(pipe *os.File, log io.Writer, emit func(line string)) {
	buffer := make([]byte, maxLineBytes)
	for partial := 0; ; {
		n, err := pipe.Read(buffer[partial:])
		_, _ = log.Write(buffer[partial : partial+n]) // a full disk must not stop the task or its live output
		rest, started := buffer[:partial+n], partial == 0
		for {
			line, after, found := bytes.Cut(rest, []byte("\n"))
			if !found {
				break
			}
			emit(visibleText(line))
			rest, started = after, true
		}
		if len(rest) == len(buffer) || len(rest) > 0 && err != nil {
			emit(visibleText(rest))
			rest = nil
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if partial = copy(buffer, rest); partial == 0 {
			_ = pipe.SetReadDeadline(time.Time{}) // it fails only on a closed pipe, as the next read will
		} else if started {
			_ = pipe.SetReadDeadline(time.Now().Add(partialLineDelay))
		}
	}
}

// visibleText is what a terminal would be left showing of a line that redraws itself.
func visibleText(line []byte) string {
	line = bytes.TrimRight(line, "\r\b")
	return strings.ReplaceAll(string(line[bytes.LastIndexByte(line, '\r')+1:]), "\b", "")
}
