package feed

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

// A blockSource gives the blocks of a split, which may be empty, and then nil.
type blockSource interface {
	next() (*block, error)
	close()
}

// A scanner frames a stretch of a file, a block at a time.
type scanner struct {
	reader
	file   *file
	source io.Reader
	framer framer
	// firstBytes is the size of the first block, if the stretch is known to be shorter than most.
	blockBytes, firstBytes int
	// skipsDamage lets damage in the framing count as bad rows.
	skipsDamage bool
	// explain, if it is set, adds to such damage.
	explain func(error) error

	// pending has the first filled bytes of what is not framed yet.
	pending *block
	filled  int
	// end is why the source has ended, if it has.
	end error
	// done says that there are no more blocks, and err why.
	done bool
	err  error
}

func (s *scanner) next() (*block, error) {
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
	framed.spans, consumed, damage = s.framer.Frame(framed.data[:s.filled], final, framed.spans)
	rest := framed.data[consumed:s.filled]
	switch {
	case damage != nil:
		rest = s.meet(damage, rest, final)
	case s.end != nil:
		s.finish()
	}
	if text, isText := s.framer.(*csv.Framer); isText && text.EmptyRows > 0 && s.spec.BlankRows == "" {
		text.EmptyRows = 0
		fate := "read as missing values"
		if form, _ := textOf(s.file.form); form.SkipsEmptyRows() {
			fate = "skipped"
		}
		s.notices.tell("empty rows", 1, s.file.path+" has rows of nothing but delimiters, which are "+fate+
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

// meet skips damage or stops at it, and returns what is left to frame.
func (s *scanner) meet(damage error, rest []byte, final bool) []byte {
	position := s.framer.Position()
	if s.skipsDamage {
		if size, rows := s.framer.Skip(rest, final); size > 0 {
			s.pending.bad.add(rows, 0, s.file.errorAt(position, damage))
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
	s.done, s.err = true, s.file.errorAt(position, damage)
	return nil
}

func (s *scanner) finish() {
	s.done = true
	_, isCorrupt := errors.AsType[codec.CorruptError](s.end)
	switch {
	case s.end == io.EOF: //nolint:errorlint // a wrapped EOF is a fault
	case s.skipsDamage && isTruncation(s.end):
		s.pending.bad.add(1, 0, s.file.errorAt(s.framer.Position(), s.end))
	case isCorrupt:
		// The block may hold what the damage has garbled.
		s.err = s.file.errorAt(s.framer.Position(), s.end)
		if !isTruncation(s.end) {
			s.pending.spans = s.pending.spans[:0]
		}
	default:
		s.err = s.end
	}
}
