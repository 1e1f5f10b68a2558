package scan

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
)

// A DataError is a fault in a file's content, as opposed to a failure to read it.
type DataError struct {
	Where string
	Cause error
}

func (e *DataError) Error() string { return e.Where + ": " + e.Cause.Error() }

// ErrorAt returns a DataError that puts the file and a record's position before cause. In a join it names the input
// that is at fault.
func (f *File) ErrorAt(position int64, cause error) error {
	if input, isInput := errors.AsType[*inputError](cause); isInput && f.joined != nil {
		return f.joined[input.index].ErrorAt(input.position, cause)
	}
	unit := "byte"
	if f.CountsLines {
		unit = "line"
	} else if f.IsTable() {
		unit = "row"
	}
	return &DataError{fmt.Sprintf("%s, %s %d", f.Path, unit, position), &RowError{cause, f, position}}
}

// A RowError is the cause of a DataError that is known to be at one place in a file.
type RowError struct {
	error
	File *File
	// Position is a line, a byte or a row, as File.CountsLines says.
	Position int64
}

// IsDataError says whether err is, or wraps, a DataError.
func IsDataError(err error) bool {
	_, isData := errors.AsType[*DataError](err)
	return isData
}

// AsRowError finds the place that a DataError is about, if it has one.
func AsRowError(err error) (_ *RowError, hasPlace bool) {
	return errors.AsType[*RowError](causeOf(err))
}

func (r Row) errorAt(cause error) error { return r.block.File.ErrorAt(r.Span().Position, cause) }

func isNoTable(err error) bool {
	_, is := errors.AsType[format.NoTableError](causeOf(err))
	return is
}

func isLFSPointer(err error) bool { return errors.Is(causeOf(err), formats.ErrLFSPointer) }

// causeOf returns the cause of a DataError, and any other error as it is.
func causeOf(err error) error {
	if fault, isData := errors.AsType[*DataError](err); isData {
		return fault.Cause
	}
	return err
}

// A readError is a failure of storage on its way through a format, whose own errors are faults in the content.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// Blame makes a DataError of an error from the file's format, unless the content is not at fault.
func (f *File) Blame(ctx context.Context, err error) error {
	if _, isRead := errors.AsType[readError](err); isRead || err == nil || ctx.Err() != nil {
		return err
	}
	if at, hasPosition := errors.AsType[*format.PositionError](err); hasPosition {
		return f.ErrorAt(at.Position, at.Cause)
	}
	return &DataError{f.Path, f.withNearestKey(err)}
}
