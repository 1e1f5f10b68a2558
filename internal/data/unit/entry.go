package unit

// A Boundary is the start of a record, which has been proven by framing the file up to it.
type Boundary struct {
	// Position is what an error calls the record's place: its line, or its offset.
	Offset   int64 `json:"o,omitempty"`
	Position int64 `json:"p,omitempty"`
	// Rows counts the records before it, and Sizes adds them up as a [Cut] does. Only pieces and portions can rely on
	// these two.
	Rows  int64 `json:"r,omitempty"`
	Sizes int64 `json:"s,omitempty"`
}

// An Entry says which bytes of a file have a unit's records. It changes how much is read, and never which rows.
type Entry struct {
	// Start is at or before the unit's first record.
	Start Boundary `json:"start"`
	// End, if it is not 0, is the offset of a record after the unit's last, or of the file's end.
	End int64 `json:"end,omitempty"`
	// Rows is set for a portion, and counts all the file's records.
	Rows int64 `json:"rows,omitempty"`
}
