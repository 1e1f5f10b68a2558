package tally

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

const (
	bufferBytes = 64 << 10
	// A run of up to inMemoryBytes needs no disk.
	inMemoryBytes = 256 << 10
)

// A run is encoded keys in falling order. Its file has no name, so the disk is freed even if the process is killed.
type run struct {
	folder string
	// start has the bytes until there is a file.
	start []byte
	file  *os.File
}

func (r *run) Write(data []byte) (int, error) {
	if r.file == nil && len(r.start)+len(data) <= inMemoryBytes {
		r.start = append(r.start, data...)
		return len(data), nil
	}
	if err := r.spill(data); err != nil {
		return 0, fmt.Errorf("cannot spill the counts of distinct values to %s: %w; "+
			"make room there, or give fewer features", cmp.Or(r.folder, os.TempDir()+" (TMPDIR)"), err)
	}
	return len(data), nil
}

func (r *run) spill(data []byte) (err error) {
	if r.file == nil {
		r.file, err = os.CreateTemp(r.folder, ".treadle-spill-")
		if err != nil {
			return err
		}
		if err := os.Remove(r.file.Name()); err != nil {
			return err
		}
		data, r.start = append(r.start, data...), nil
	}
	_, err = r.file.Write(data)
	return err
}

func (r *run) open() *decoder {
	if r.file == nil {
		return &decoder{from: bufio.NewReader(bytes.NewReader(r.start))}
	}
	return &decoder{from: bufio.NewReaderSize(io.NewSectionReader(r.file, 0, math.MaxInt64), bufferBytes)}
}

func (r *run) close() {
	if r.file != nil {
		_ = r.file.Close() // its content is no longer needed
	}
}

func closeAll(runs []*run) {
	for _, each := range runs {
		each.close()
	}
}

// An encoder writes each key as three varints and some bytes: its count, how many bytes it shares with the key before,
// how many follow, and those. A count of 0 ends the run.
type encoder struct {
	to   *bufio.Writer
	last []byte
}

func newEncoder(to io.Writer) *encoder { return &encoder{to: bufio.NewWriterSize(to, bufferBytes)} }

func (e *encoder) add(key []byte, count int64) error {
	shared := 0
	for shared < min(len(key), len(e.last)) && key[shared] == e.last[shared] {
		shared++
	}
	e.last = append(e.last[:shared], key[shared:]...)
	entry := binary.AppendUvarint(e.to.AvailableBuffer(), uint64(count))
	entry = binary.AppendUvarint(entry, uint64(shared))
	entry = binary.AppendUvarint(entry, uint64(len(key)-shared))
	_, err := e.to.Write(append(entry, key[shared:]...))
	return err
}

func (e *encoder) finish() error { return cmp.Or(e.to.WriteByte(0), e.to.Flush()) }

var errDamaged = errors.New("the stored counts of distinct values are damaged")

// A decoder is at one key of a run. At the end its count is 0.
type decoder struct {
	from  *bufio.Reader
	key   []byte
	count int64
}

func (d *decoder) advance() error {
	err := d.read()
	if errors.Is(err, io.EOF) {
		return errDamaged
	}
	return err
}

func (d *decoder) read() error {
	count, err := binary.ReadUvarint(d.from)
	d.count = int64(count)
	if err != nil || count == 0 {
		return err
	}
	shared, err := binary.ReadUvarint(d.from)
	if err != nil {
		return err
	}
	rest, err := binary.ReadUvarint(d.from)
	if err != nil {
		return err
	}
	if shared > uint64(len(d.key)) || rest > math.MaxUint32 {
		return errDamaged
	}
	d.key = slices.Grow(d.key[:shared], int(rest))[:shared+rest]
	_, err = io.ReadFull(d.from, d.key[shared:])
	return err
}
