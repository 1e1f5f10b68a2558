package scan

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// maxSalvageBytes bounds the search for the end of a damaged record.
const maxSalvageBytes = 64 << 20

// A BlockSource gives the blocks of a split, which may be empty, and then nil.
type BlockSource interface {
	Next() (*Block, error)
	Close()
}

// A scanner frames a stretch of a file, a block at a time.
type scanner struct {
	Reader
	file   *File
	source io.Reader
	framer framer
	// firstBytes is the size of the first block, if the stretch is known to be shorter than most.
	blockBytes, firstBytes int
	// skipsDamage lets damage in the framing count as bad rows.
	skipsDamage bool
	// explain, if it is set, adds to such damage.
	explain func(error) error

	// pending has the first filled bytes of what is not framed yet.
	pending *Block
	filled  int
	// end is why the source has ended, if it has.
	end error
	// done says that there are no more blocks, and err why.
	done bool
	err  error
}

func (s *scanner) Next() (*Block, error) {
	if s.done {
		return nil, s.err
	}
	if s.pending == nil {
		s.pending = newBlock(s.file, cmp.Or(s.firstBytes, s.blockBytes))
	}
	framed := s.pending
	if s.end == nil {
		var more int
		more, s.end = codec.Fill(s.source, framed.data[s.filled:])
		s.filled += more
	}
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
	if text, isText := s.framer.(*csv.Framer); isText && text.EmptyRows > 0 && s.spec.BlankRows == "" {
		text.EmptyRows = 0
		treatment := "read as missing values"
		if form, _ := textOf(s.file.form); form.SkipsEmptyRows() {
			treatment = "skipped"
		}
		s.Notices.Warn("empty rows", 1, s.file.Path+" has rows of nothing but delimiters, which are "+treatment+
			`; blank_rows="skip" or "keep" settles that`)
	}
	if s.done {
		return framed.compacted(), nil
	}
	// There is room to read as much again, so a long record takes few rounds.
	s.pending = newBlock(s.file, max(s.blockBytes, 2*len(rest)))
	s.filled = copy(s.pending.data, rest)
	return framed, nil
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
	s.done, s.err = true, s.file.ErrorAt(position, damage)
	return nil
}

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
