// Package logs copies a task's output to the container's log files and to the master.
//
//	task ─► pipes ─► Capture ─► execution.out, execution.err        every byte
//	                     └─► Outbox ─► master ─► history            lines; the oldest may be dropped
//
// A task never waits for the master. Lines that have been sent are kept until the master says that
// the history has them, so that they can be sent again to a new master.
package logs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/job/history"
)

const (
	maxLineBytes = 64 << 10
	// partialLineDelay is how long a line without an end, such as a progress bar, waits to be shown.
	partialLineDelay = time.Second
	// drainTimeout is for a pipe that a process outside the task still holds.
	drainTimeout = 2 * time.Second
	// modelParametersMark is how, by TonY's rule, a preprocessing task tells the others something.
	modelParametersMark = "Model parameters: "
)

// A Capture copies a task's output to the container's logs, whole, and to the outbox, by lines.
type Capture struct {
	// Stdout and Stderr are for the task to write to.
	Stdout, Stderr *os.File
	// ModelParameters is what a preprocessing task has printed for the others. Read it after Finish.
	ModelParameters string

	readEnds   []*os.File
	copiers    sync.WaitGroup
	stderrTail tail
	printed    atomic.Uint64
}

// CaptureConfig says where a task's logs go, and what to keep of its output.
type CaptureConfig struct {
	// Dir is the container's log folder, and Prefix starts the names of the task's files in it.
	Dir, Prefix string
	// StderrLines is how many lines a failure quotes.
	StderrLines     int
	IsPreprocessing bool
}

// StartCapture opens the logs and the pipes of one run.
func StartCapture(outbox *Outbox, config CaptureConfig) (_ *Capture, err error) {
	c := &Capture{stderrTail: tail{limit: config.StderrLines}}
	c.Stdout, err = c.open(filepath.Join(config.Dir, config.Prefix+"execution.out"), func(lines string) {
		outbox.Print(history.Stdout, lines)
		if config.IsPreprocessing && c.ModelParameters == "" {
			_, rest, _ := strings.Cut(lines, modelParametersMark)
			c.ModelParameters, _, _ = strings.Cut(rest, "\n")
		}
	})
	if err == nil {
		c.Stderr, err = c.open(filepath.Join(config.Dir, config.Prefix+"execution.err"), func(lines string) {
			outbox.Print(history.Stderr, lines)
			c.stderrTail.add(lines)
		})
	}
	if err != nil {
		c.Finish()
		return nil, err
	}
	return c, nil
}

func (c *Capture) open(logName string, emit func(lines string)) (*os.File, error) {
	log, err := os.OpenFile(logName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	c.readEnds = append(c.readEnds, readEnd)
	c.copiers.Go(func() {
		copyLines(readEnd, log, func(lines string) {
			c.printed.Add(1)
			emit(lines)
		})
		_ = log.Close() // A full disk must not stop the task.
	})
	return writeEnd, nil
}

// Printed grows whenever the task prints something.
func (c *Capture) Printed() uint64 { return c.printed.Load() }

// StderrTail returns the lines that explain a failure. Call it after Finish.
func (c *Capture) StderrTail(exitCode int) []string {
	if exitCode == 128+int(syscall.SIGKILL) {
		c.stderrTail.traceback = nil // The task had survived that exception.
	}
	return c.stderrTail.lines()
}

// Finish waits for the rest of the output.
func (c *Capture) Finish() {
	_, _ = c.Stdout.Close(), c.Stderr.Close() // closing a pipe loses nothing
	closeReadEnds := func() {
		for _, readEnd := range c.readEnds {
			_ = readEnd.Close()
		}
	}
	defer closeReadEnds()
	defer time.AfterFunc(drainTimeout, closeReadEnds).Stop()
	c.copiers.Wait()
}

// copyLines emits all the whole lines that it has read at once, without the last newline. An unfinished
// line is emitted when it fills the buffer, or has waited for partialLineDelay.
func copyLines(pipe *os.File, log io.Writer, emit func(lines string)) {
	buffer := make([]byte, maxLineBytes)
	for partial := 0; ; {
		n, err := pipe.Read(buffer[partial:])
		_, _ = log.Write(buffer[partial : partial+n]) // a full disk must not stop the task or its live output
		rest, started := buffer[:partial+n], partial == 0
		if end := bytes.LastIndexByte(rest, '\n'); end >= 0 {
			emit(string(rest[:end]))
			rest, started = rest[end+1:], true
		}
		ended := err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
		if len(rest) == len(buffer) || err != nil {
			end := len(rest)
			if !ended {
				end -= incompleteCharacter(rest)
			}
			if end > 0 {
				emit(string(rest[:end]))
			}
			rest, started = rest[end:], true
		}
		if ended {
			return
		}
		partial = copy(buffer, rest)
		if partial == 0 {
			_ = pipe.SetReadDeadline(time.Time{}) // it fails only on a closed pipe, as the next read will
		} else if started {
			_ = pipe.SetReadDeadline(time.Now().Add(partialLineDelay))
		}
	}
}

// incompleteCharacter returns how many bytes at the end of text are the start of a character.
func incompleteCharacter(text []byte) int {
	for length := 1; length < utf8.UTFMax && length <= len(text); length++ {
		if tail := text[len(text)-length:]; utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			return length
		}
	}
	return 0
}

// visibleText is what a terminal would be left showing of a line that redraws itself.
func visibleText(line string) string {
	line = strings.TrimRight(line, "\r\b")
	return strings.ReplaceAll(line[strings.LastIndexByte(line, '\r')+1:], "\b", "")
}
