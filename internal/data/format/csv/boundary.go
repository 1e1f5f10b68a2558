package csv

import "bytes"

// HasRecordBoundaries says that a line end can be inside a row only between quotes.
func (f Format) HasRecordBoundaries() bool { return f.Escape == NoByte && f.Blanks.SkipsEmptyLines }

// FindBoundary finds the first place after a line end in data. A row starts there, unless the line end is quoted.
func (f Format) FindBoundary(data []byte) (at int, found bool) {
	end := bytes.IndexAny(data, "\r\n")
	if end < 0 {
		return 0, false
	}
	return AfterLineEnd(data, end), true
}

// StartOf returns where a record's line starts, which is before any spaces that its span leaves out.
func (f Format) StartOf(data []byte, start int) int {
	for f.AllDelimiters == AnySpaces && start > 0 && !isLineEnd(data[start-1]) {
		start--
	}
	return start
}

// FindOtherBoundary takes data for the rest of a quoted cell, and finds where the next row then starts.
func (f Format) FindOtherBoundary(data []byte) (at int, found bool) {
	if f.Quote == NoByte {
		return 0, false
	}
	end, size := f.scanToDelimiter(data, min(f.closingQuote(data, -1)+1, len(data)))
	if size > 0 {
		end, _ = f.scanRow(data, end+size)
	}
	return AfterLineEnd(data, end), end < len(data)
}

// SizeOf returns 0, since only its end shows how long a row is.
func (Format) SizeOf([]byte) int { return 0 }
