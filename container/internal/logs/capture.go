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

// A capture copies a task's output to the container's logs, whole, and to the outbox, by lines.
type capture struct {
	// stdout and stderr are for the task to write to.
	stdout, stderr *os.File

	readEnds   []*os.File
	copiers    sync.WaitGroup
	stderrTail tail
	// printed counts the times that either stream has had something.
	printed         atomic.Uint64
	modelParameters string
}

func captureOutput(logDir, prefix string, outbox *outbox, stderrLines int, preprocesses bool) (_ *capture, err error) {
	c := &capture{stderrTail: tail{limit: stderrLines}}
	c.stdout, err = c.open(filepath.Join(logDir, prefix+"execution.out"), func(lines string) {
		outbox.print(history.Stdout, lines)
		if preprocesses && c.modelParameters == "" {
			_, rest, _ := strings.Cut(lines, modelParametersMark)
			c.modelParameters, _, _ = strings.Cut(rest, "\n")
		}
	})
	if err == nil {
		c.stderr, err = c.open(filepath.Join(logDir, prefix+"execution.err"), func(lines string) {
			outbox.print(history.Stderr, lines)
			c.stderrTail.add(lines)
		})
	}
	if err != nil {
		c.finish()
		return nil, err
	}
	return c, nil
}

func (c *capture) open(logName string, emit func(lines string)) (*os.File, error) {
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
		_ = log.Close() // see copyLines
	})
	return writeEnd, nil
}

// finish waits for the rest of the output. Then stderrTail and modelParameters can be read.
func (c *capture) finish() {
	_, _ = c.stdout.Close(), c.stderr.Close() // closing a pipe loses nothing
	closeReadEnds := func() {
		for _, readEnd := range c.readEnds {
			_ = readEnd.Close()
		}
	}
	defer closeReadEnds()
	defer time.AfterFunc(drainTimeout, closeReadEnds).Stop()
	c.copiers.Wait()
}

// copyLines emits as many lines at a time as it has, without the last one's end.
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

// incompleteCharacter gives the length of one that text ends with.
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
