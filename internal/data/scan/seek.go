package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A range starts at some byte in the middle of a file, where a quoted line end or a TFRecord inside a payload can look
// like the start of a record. So a file is entered at a boundary, which a prescan has proven (prescan.go).
//
// A searchable file needs no prescan, since whatever looks like the start of a record is one. That is so if its dialect
// has no quotes, or if the user has promised it. The reader of the range before frames on to the first record of this
// one, and fails if that is not the one that was found.

// A seekableFile is what is known of a file that is neither compressed nor transcoded.
type seekableFile struct {
	// Records is nil for a table, which needs no search for its rows.
	format.Records
	// File is for a scanner that has searched, and so knows no line numbers. numbered is for one that starts at a
	// boundary.
	*File
	numbered *File
	stored   *storage.File
	// body is the offset of the first record, after any header.
	body         int64
	isSearchable bool
	// overshoot is how far past a unit's end is read at first, for the records that lie across it.
	overshoot int64
}

// startOf returns the offset of a record in the file.
func (f *seekableFile) startOf(in *Block, span batch.Span) int64 {
	return in.offset + int64(f.StartOf(in.data, int(span.Start)))
}

// asSeekable returns nil for a file that can be read only from its start.
func (r *Reader) asSeekable(opened *OpenFile) *seekableFile {
	if !opened.IsAsStored || opened.Layout.Traits().IsEmpty {
		return nil
	}
	file := &seekableFile{File: opened.countingBytes(), numbered: opened.File, stored: opened.stored}
	if records, hasRecords := opened.Layout.(format.Records); hasRecords {
		framing, config := records.Framing(), r.Config
		file.Records, file.body = records, framing.Body
		file.isSearchable = framing.HasBoundaries && !config.NeverSearches &&
			(config.SplitFiles || framing.HasOnlyBoundaries)
		r.seekable.isLatestSearchable.Store(file.isSearchable)
		file.overshoot = overshootIn(records, opened.head[min(int(file.body), len(opened.head)):])
	}
	return file
}

// overshootIn judges by a file's first records. Too little costs another request, and too much is read for nothing.
func overshootIn(records format.Records, head []byte) int64 {
	const usualRecords, least, most = 4, 128, 128 << 10
	spans, consumed, _ := records.NewFramer().Frame(head, false, nil)
	if len(spans) == 0 {
		return most
	}
	return int64(min(usualRecords*consumed/len(spans)+least, most))
}

// These bound the files that a reader remembers, so that it need not read their heads or footers again.
const maxSeekableFiles, maxFooterBytes = 2048, 32 << 20

type seekableFiles struct {
	mu                 sync.Mutex
	byVersion          map[fileVersion]func() (*seekableFile, error)
	footerBytes        atomic.Int64
	isLatestSearchable atomic.Bool
}

// CanEnter says that a range can probably be read without a prescan, and without the range before it.
func (r *Reader) CanEnter(at unit.Unit) bool {
	return at.Range.From > 0 && (at.Entry != nil || r.seekable.isLatestSearchable.Load())
}

// A stream may meet several versions of one path.
type fileVersion struct {
	path string
	storage.Pin
}

// seekableOf recognises a unit's file, unless that has been done. It returns nil if the file is not seekable.
func (r *Reader) seekableOf(ctx context.Context, of unit.Unit) (*seekableFile, error) {
	files, key := r.seekable, fileVersion{of.Path, of.Pin(of.Path)}
	files.mu.Lock()
	if files.byVersion[key] == nil {
		if files.byVersion == nil || len(files.byVersion) == maxSeekableFiles ||
			files.footerBytes.Load() > maxFooterBytes {
			files.byVersion = map[fileVersion]func() (*seekableFile, error){}
			files.footerBytes.Store(0)
		}
		files.byVersion[key] = sync.OnceValues(func() (*seekableFile, error) { return r.recogniseSeekable(ctx, of) })
	}
	recognise := files.byVersion[key]
	files.mu.Unlock()
	file, err := recognise()
	if err == nil {
		return file, nil
	}
	// A failure is not remembered or shared, since it may only mean that another cursor has been cancelled.
	files.mu.Lock()
	delete(files.byVersion, key)
	files.mu.Unlock()
	return r.recogniseSeekable(ctx, of)
}

func (r *Reader) recogniseSeekable(ctx context.Context, of unit.Unit) (*seekableFile, error) {
	target := Target{Path: of.Path, Size: of.Size, Pin: of.Pin(of.Path), Expected: HeadOnly}
	opened, err := r.Open(ctx, r.Inputs[0], target)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if table, isTable := opened.Layout.(format.Table); isTable {
		r.seekable.footerBytes.Add(int64(table.Footprint()))
	}
	return r.asSeekable(opened), nil
}

// openRange finds a place at or before the range's first record, unless the cursor is there already.
func (c *Cursor) openRange(ctx context.Context) (err error) {
	bounds := c.unit.Range
	c.from, c.to = bounds.From, cmp.Or(bounds.To, math.MaxInt64)
	c.candidate, c.end = 0, 0
	if c.unit.Entry != nil {
		c.end = c.unit.Entry.End
	}
	if c.source != nil {
		return nil
	}
	if bounds.From == 0 {
		return c.openFirstRange(ctx)
	}
	if c.file == nil {
		c.file, err = c.reader.seekableOf(ctx, c.unit)
	}
	switch file := c.file; {
	case file == nil:
		return err
	case file.IsTable():
		c.openTableRange(ctx, file.File)
		return nil
	}
	c.measure = inBytes
	if c.file.isSearchable {
		found, err := c.search(ctx, c.from, c.to)
		if found != nil {
			c.source, c.scanner = found, found.scanner
		}
		return err
	}
	entry, err := c.entryOfRange(ctx)
	if err != nil || entry.Start.Offset >= c.to {
		return err
	}
	c.end = entry.End
	return c.enterAt(ctx, entry.Start)
}

// entryOfRange never enters a file's last range where the file has once ended. A file that is still being written may
// have ended inside a record, and grown since.
func (c *Cursor) entryOfRange(ctx context.Context) (*unit.Entry, error) {
	asked := c.unit
	for back := cmp.Or(asked.Range.Stride, c.file.overshoot); ; back *= 2 {
		entry, err := c.reader.entryOf(ctx, c.file, asked)
		if err != nil || asked.Range.To > 0 || entry.Start.Offset < asked.Size {
			return entry, err
		}
		asked.Range.From, asked.Entry = asked.Range.From-back, nil
		if asked.Range.From <= c.file.body {
			return &unit.Entry{Start: c.file.bodyBoundary()}, nil
		}
	}
}

// openFirstRange reads from the start of the file, and so knows the numbers of its lines.
func (c *Cursor) openFirstRange(ctx context.Context) error {
	target := Target{Path: c.unit.Path, Size: c.unit.Size, Pin: c.unit.Pin(c.unit.Path)}
	if c.reader.Config.Shuffle || c.reader.prescans.hasPeers { // or else the next range follows
		target.Expected = c.reader.expected(c.unit.Range.To) + HeadBytes
	}
	opened, err := c.reader.Open(ctx, c.reader.Inputs[0], target)
	if err != nil {
		return err
	}
	if opened.IsTable() {
		opened.Close()
		c.openTableRange(ctx, opened.File)
		return nil
	}
	c.scanFromStart(ctx, opened)
	if c.file == nil {
		c.to = math.MaxInt64
	} else {
		c.measure = inBytes
	}
	return nil
}

func (c *Cursor) scanFromStart(ctx context.Context, opened *OpenFile) {
	c.source, c.file = c.reader.Scan(ctx, opened), c.reader.asSeekable(opened)
	if c.file != nil {
		c.scanner = c.source.(fileSource).scanner
	}
}

// likelyEnd returns the offset up to which the unit probably needs the file, from a record on, or 0 for all of it.
func (c *Cursor) likelyEnd(offset int64) int64 {
	switch {
	case c.to == math.MaxInt64:
		return 0
	case c.end > 0:
		return c.end + 1 // an LF may follow a CR
	case c.measure == inBytes:
		return max(c.to, offset) + c.file.overshoot
	}
	return offset + max(c.to-c.offset, 0) + c.file.overshoot
}

// limitReading tells the scanner how far to read for its next block.
func (c *Cursor) limitReading() {
	s := c.scanner
	if s == nil {
		return
	}
	s.wanted = c.likelyEnd(s.offset)
	if s.wanted == 0 {
		return
	}
	read := s.offset + int64(s.filled)
	if size := c.nextSize(); size > 0 && s.offset+size >= min(s.wanted, c.to) && c.measure == inBytes {
		s.wanted = s.offset + size + format.BoundaryBytes
	}
	if s.wanted <= read {
		s.wanted = read + max(int64(s.filled)/2, c.file.overshoot)
	}
	if s.pending == nil {
		s.firstBytes = int(min(s.wanted-s.offset, int64(cmp.Or(s.firstBytes, c.reader.Config.BlockBytes))))
	}
}

// nextSize returns the size of the record that the scanner has begun, or 0 unless that is sure to be a whole one.
func (c *Cursor) nextSize() int64 {
	s := c.scanner
	if s.done || s.pending == nil {
		return 0
	}
	return c.file.sizeOf(s.pending.data[:s.filled], c.unit.Size-s.offset)
}

// sizeOf is like SizeOf, for a record that must fit in what is left of the file.
func (f *seekableFile) sizeOf(head []byte, left int64) int64 {
	if size := int64(f.SizeOf(head)); size <= left {
		return size
	}
	return 0
}

// isPastRange says that the scanner has come to a record of a later range, which it then need not read.
func (c *Cursor) isPastRange() bool {
	s := c.scanner
	if c.measure != inBytes || s.done || s.offset < c.to {
		return false
	}
	// A search is checked against a record, and the end of an entry may be the file's instead.
	return s.offset == c.end && !c.file.isSearchable || c.nextSize() > 0
}

// endRange is given the first record after the range.
func (c *Cursor) endRange(ctx context.Context, next unit.Boundary) error {
	c.isAtEnd = true
	err := c.checkEnd(ctx, next.Offset)
	if c.reader.Config.Shuffle {
		c.Close()
	} else if !c.file.isSearchable && c.end == 0 {
		err = c.reader.noteNext(ctx, c.unit, next)
	}
	return err
}

// A middleSource frames a file from a record in its middle.
type middleSource struct {
	*scanner
	stored io.Closer
}

func (s *middleSource) Close() {
	_ = s.stored.Close() // it was only read
	// A scanner that is done has given its last block away.
	if s.pending != nil && !s.done {
		s.pending.Recycle()
	}
	s.pending, s.done = nil, true
}

// openMiddle returns a source that has no framer yet.
func (c *Cursor) openMiddle(ctx context.Context, as *File, offset int64) (*middleSource, error) {
	stored, err := c.reader.openAt(ctx, c.file.stored, offset, c.reader.expected(max(c.likelyEnd(offset)-offset, 0)))
	if err != nil {
		return nil, err
	}
	middle := &scanner{
		reader: c.reader, file: as, source: stored, offset: offset, skipsDamage: c.reader.Config.MaxBadRows > 0,
	}
	return &middleSource{middle, stored}, nil
}

// enterAt opens the cursor's file at a boundary.
func (c *Cursor) enterAt(ctx context.Context, start unit.Boundary) error {
	entered, err := c.openMiddle(ctx, c.file.numbered, start.Offset)
	if err != nil {
		return err
	}
	entered.framer = c.file.NewFramerFrom(start.Position)
	c.source, c.scanner = entered, entered.scanner
	return nil
}

// search enters a searchable file at the first record that starts at from or later. It may return nil if none starts
// before to.
func (c *Cursor) search(ctx context.Context, from, to int64) (*middleSource, error) {
	file := c.file
	s, err := c.openMiddle(ctx, file.File, max(from-1, file.body))
	if err != nil {
		return nil, err
	}
	if c.reader.Config.SplitFiles {
		s.explain = func(damage error) error { return fmt.Errorf("%w; or else %w", damage, errBrokenPromise) }
	}
	size := int64(c.reader.Config.BlockBytes)
	if end := c.likelyEnd(s.offset); end > 0 {
		size = min(size, end-s.offset)
	}
	s.pending = newBlock(file.File, int(size))
	size = max(min(size, file.overshoot), 2*format.BoundaryBytes)
	for isFound := from <= file.body; !isFound; {
		var more int
		more, s.end = codec.Fill(s.source, s.pending.data[s.filled:size])
		data := s.pending.data[:s.filled+more]
		final := s.end == io.EOF //nolint:errorlint // a wrapped EOF is a fault
		if s.end != nil && !final || s.offset >= to {
			s.Close()
			return nil, withoutEOF(s.end)
		}
		at, found := file.FindBoundary(data)
		isFound = final || found && at < len(data) // an LF may yet follow a CR
		switch {
		case !isFound:
			at = len(data) - format.BoundaryBytes
		case !found: // any damage at the end of the file is for the range before to find
			at = len(data)
		}
		s.filled = copy(data, data[at:])
		s.offset += int64(at)
	}
	s.framer = file.NewFramerAt(s.offset)
	return s, nil
}

func withoutEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		return nil
	}
	return err
}

var errBrokenPromise = errors.New("the file was cut inside a row, which split_files=True allows; leave that out")

// isEndSearched says that the reader of the next range searches for its start.
func (c *Cursor) isEndSearched() bool {
	return c.measure == inBytes && c.file.isSearchable && c.to != math.MaxInt64 && c.to > c.file.body
}

// noteCandidate finds where a search for the next range would end, if the block shows that.
func (c *Cursor) noteCandidate(in *Block) {
	if from := c.to - 1 - in.offset; c.isEndSearched() && from >= 0 && from < int64(in.filled) {
		if at, found := c.file.FindBoundary(in.data[from:in.filled]); found {
			c.candidate = c.to - 1 + int64(at)
		}
	}
}

// checkEnd fails unless a search for the next range leads to the record at an offset, or to noRecord if it is that.
func (c *Cursor) checkEnd(ctx context.Context, first int64) error {
	if !c.isEndSearched() || first == c.candidate {
		return nil
	}
	next, err := c.search(ctx, c.to, math.MaxInt64)
	if err != nil {
		return err
	}
	defer next.Close()
	if next.offset == first {
		return nil
	}
	found, err := c.file.firstRecord(next)
	switch {
	case err != nil && !IsDataError(err):
		return err
	case err == nil && found == first:
		return nil
	case c.reader.Config.SplitFiles:
		return c.file.ErrorAt(c.to,
			fmt.Errorf("a row here holds what looks like rows, or is damaged, so %w", errBrokenPromise))
	}
	return cmp.Or(err, c.file.ErrorAt(c.to, errors.New("the rows here have changed while the file was read")))
}

const noRecord = -1

// firstRecord returns the offset of a source's next record, or noRecord.
func (f *seekableFile) firstRecord(of BlockSource) (int64, error) {
	for {
		next, err := of.Next()
		if next == nil {
			return noRecord, err
		}
		if len(next.Spans) > 0 {
			defer next.Recycle()
			return f.startOf(next, next.Spans[0]), nil
		}
		next.Recycle()
	}
}
