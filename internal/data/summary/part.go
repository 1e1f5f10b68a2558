package summary

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io"
)

// A part is a summary on its way to another task: its tally of tokens, and then its totals. Parts and answers last no
// longer than their job, whose processes are all of one release, so their formats may change freely.
type totals struct {
	Rows, BadRows int
	Columns       []columnTotals
}

type columnTotals struct {
	Count, Missing int64
	Moments        []moments
	HasTooMany     bool
}

// WritePart writes the summary for [Summary.AddPart].
func (s *Summary) WritePart(ctx context.Context, to io.Writer) error {
	// The tokens come first, since merging them may show that a feature has too many.
	if err := s.tokens.Write(ctx, to); err != nil {
		return err
	}
	own := totals{Rows: s.rows, BadRows: s.badRows}
	for i := range s.columns {
		each := &s.columns[i]
		own.Columns = append(own.Columns, columnTotals{
			Count: each.count.Load(), Missing: each.missing.Load(), Moments: each.moments,
			HasTooMany: each.hasTooMany.Load(),
		})
	}
	return gob.NewEncoder(to).Encode(&own)
}

var errOtherFeatures = errors.New("a task's part of the statistics has other features")

// AddPart adds a summary of other rows of the same feed.
func (s *Summary) AddPart(ctx context.Context, from io.Reader) error {
	buffered := bufio.NewReaderSize(from, 64<<10)
	if err := s.tokens.Read(ctx, buffered); err != nil {
		return err
	}
	var other totals
	if err := gob.NewDecoder(buffered).Decode(&other); err != nil {
		return err
	}
	if len(other.Columns) != len(s.columns) {
		return errOtherFeatures
	}
	s.rows += other.Rows
	s.badRows += other.BadRows
	for i, each := range other.Columns {
		to := &s.columns[i]
		if len(each.Moments) != len(to.moments) {
			return errOtherFeatures
		}
		to.count.Add(each.Count)
		to.missing.Add(each.Missing)
		if each.HasTooMany {
			to.hasTooMany.Store(true)
		}
		for element := range each.Moments {
			to.moments[element].add(&each.Moments[element])
		}
	}
	return nil
}
