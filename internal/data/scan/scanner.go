package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// maxSalvageBytes bounds the search for the end of a damaged record.
const maxSalvageBytes = 64 << 20

// Scan reads an open file from its start. Closing the source closes the file.
func (r *Reader) Scan(ctx context.Context, opened *OpenFile) BlockSource {
	return r.scan(ctx, opened, r.Config.MaxBadRows > 0)
}

func (r *Reader) scan(ctx context.Context, opened *OpenFile, skipsDamage bool) BlockSource {
	if opened.IsTable() {
		opened.Close()
		return r.readTable(ctx, opened.File, opened.features, unit.Range{})
	}
	whole := r.newScanner(opened)
	whole.skipsDamage = skipsDamage
	return fileSource{whole, opened}
}

// A fileSource reads a whole file.
type fileSource struct {
	*scanner
	opened *OpenFile
}

func (s fileSource) Close() { s.opened.Close() }

func (r *Reader) newScanner(f *OpenFile) *scanner {
	records := f.Layout.(format.Records)
	body := records.Framing().Body
	s := &scanner{reader: r, file: f.File, source: f.content(int(body)), framer: records.NewFramer(), offset: body}
	size := f.listedSize
	if f.end != nil {
		size = int64(len(f.head))
	}
	if f.end != nil || f.IsAsStored && size >= int64(len(f.head)) {
		s.firstBytes = int(min(size+1, int64(r.Config.BlockBytes))) // one more, so that the first read finds the end
	}
	return s
}

// A scanner frames a file, from its start or from a record in the middle, a block at a time.
type scanner struct {
	reader *Reader
	file   *File
	source io.Reader
	framer format.Framer
	// firstBytes is the size of the first block, if the file is known to be smaller than a usual block.
	firstBytes int
	// skipsDamage lets damage in the framing count as bad rows.
	skipsDamage bool
	// explain, if it is set, adds advice to the error for such damage.
	explain func(error) error
	// wanted, if it is not 0, is the offset up to which to read. It must be past what has been read.
	wanted int64

	// pending is the next block, which starts at offset. Its first filled bytes have been read, and are not framed yet.
	pending *Block
	offset  int64
	filled  int
	// end is the error with which the source has ended, or nil if there may be more.
	end error
	// done says that there are no more blocks, and err is the error to return then.
	done bool
	err  error
}

func (s *scanner) Next() (*Block, error) {
	if s.done {
		return nil, s.err
	}
	if s.pending == nil {
		s.pending = newBlock(s.file, cmp.Or(s.firstBytes, s.reader.Config.BlockBytes))
	}
	framed := s.pending
	framed.offset = s.offset
	if s.end == nil {
		var more int
		more, s.end = codec.Fill(s.source, framed.data[s.filled:s.fillLimit()])
		s.filled += more
	}
	framed.filled = s.filled
	final := s.end == io.EOF //nolint:errorlint // a wrapped EOF is a fault
	var consumed int
	var damage error
	framed.Spans, consumed, damage = s.framer.Frame(framed.data[:s.filled], final, framed.Spans)
	rest := framed.data[consumed:s.filled]
	switch {
	case damage != nil:
		rest = s.handleDamage(damage, rest, final)
	case s.end != nil:
		s.finish()
	}
	if framer, hasRemarks := s.framer.(format.Remarker); hasRemarks {
		s.reader.remark(s.file, framer.Remark())
	}
	if s.done {
		return framed, nil
	}
	s.offset += int64(s.filled - len(rest))
	size := int64(s.reader.Config.BlockBytes)
	if s.wanted > 0 { // a block that is mostly empty would be copied to a smaller one
		size = min(size, s.wanted-s.offset)
	}
	// There is room to read as much again, so that a long record is copied only a few times.
	s.pending = newBlock(s.file, max(int(size), 2*len(rest)))
	s.filled = copy(s.pending.data, rest)
	likely := len(framed.Spans) * len(s.pending.data) / max(consumed, len(framed.data)/2)
	if likely > cap(s.pending.Spans) {
		s.pending.Spans = make([]batch.Span, 0, likely+likely/16) // growing them would leave much garbage
	}
	return framed, nil
}

// fillLimit is how much of the pending block to fill.
func (s *scanner) fillLimit() int {
	if s.wanted == 0 {
		return len(s.pending.data)
	}
	return int(min(s.wanted-s.offset, int64(len(s.pending.data))))
}

// handleDamage skips damage or stops at it, and returns what is left to frame.
func (s *scanner) handleDamage(damage error, rest []byte, final bool) []byte {
	position := s.framer.Position()
	if s.skipsDamage {
		if size, rows := s.framer.Skip(rest, final); size > 0 {
			s.pending.Bad.add(rows, 0, s.file.ErrorAt(position, damage))
			return rest[size:]
		}
		if s.end == nil && len(rest) < maxSalvageBytes {
			return rest
		}
		damage = fmt.Errorf("%w; max_bad_rows cannot skip this", damage)
	}
	if s.explain != nil {
		damage = s.explain(damage)
	}
	s.done = true
	s.err = s.file.ErrorAt(position, damage)
	return nil
}

// finish handles the end of the source, which may be a truncation or a failure.
func (s *scanner) finish() {
	s.done = true
	_, isCorrupt := errors.AsType[codec.CorruptError](s.end)
	switch {
	case s.end == io.EOF: //nolint:errorlint // a wrapped EOF is a fault
	case s.skipsDamage && isTruncation(s.end):
		s.pending.Bad.add(1, 0, s.file.ErrorAt(s.framer.Position(), s.end))
	case isCorrupt:
		// The block may hold what the damage has garbled.
		s.err = s.file.ErrorAt(s.framer.Position(), s.end)
		if !isTruncation(s.end) {
			s.pending.Spans = s.pending.Spans[:0]
		}
	default:
		s.err = s.end
	}
}
