package csv

import (
	"bytes"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// newGrammar returns rules under which a row is sure to decode, or nil if that depends on more than its form.
func (f Format) newGrammar(targets []Target, features []batch.Feature) *kernel.Grammar {
	if f.IsInferred || f.hasNumberForNull() || f.DecimalMark != 0 && f.DecimalMark != '.' {
		return nil
	}
	grammar := kernel.NewGrammar(f.Columns)
	for _, wanted := range targets {
		feature := &features[wanted.Feature]
		switch {
		case feature.Ragged:
			return nil
		case feature.DType == batch.String:
			continue
		case feature.DType == batch.Int32:
			grammar.Add(wanted.Column, kernel.HoldsShort)
			grammar.Add(wanted.Column, kernel.HoldsInteger)
		case feature.DType == batch.Int64:
			grammar.Add(wanted.Column, kernel.HoldsInteger)
		case feature.DType.IsFloat():
			grammar.Add(wanted.Column, kernel.HoldsNumber)
		default:
			return nil
		}
		if len(feature.Default) == 0 {
			grammar.Add(wanted.Column, kernel.HoldsAlways)
		}
	}
	return grammar
}

// CountValid implements [batch.Checker].
func (d *decoder) CountValid(text []byte, records []batch.Span) int {
	if d.grammar == nil || d.index.marks.Delimiter == 0 {
		return 0
	}
	for i, span := range records {
		record := text[span.Start:span.End]
		isAccepted, isASCII := d.grammar.Accepts(record, d.index.marks)
		if !isAccepted || !isASCII && d.Charset.Check(record) != nil ||
			d.Escape != NoByte && bytes.IndexByte(record, d.Escape) >= 0 {
			return i
		}
	}
	return len(records)
}
