package scan

import (
	"errors"
	"fmt"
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
	}
	return &DataError{fmt.Sprintf("%s, %s %d", f.Path, unit, position), &RowError{cause, f, position}}
}

// A RowError is the cause of a DataError that is known to be at one place in a file.
type RowError struct {
	error
	File *File
	// Position is a line number or a byte offset, as File.CountsLines says.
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

// A noTableError says that a file cannot be read whatever the features are.
type noTableError struct{ error }

func (e noTableError) Unwrap() error { return e.error }

func isNoTable(err error) bool {
	_, is := errors.AsType[noTableError](causeOf(err))
	return is
}

func isLFSPointer(err error) bool { return errors.Is(causeOf(err), errLFSPointer) }

// causeOf returns the cause of a DataError, and any other error as it is.
func causeOf(err error) error {
	if fault, isData := errors.AsType[*DataError](err); isData {
		return fault.Cause
	}
	return err
}
