package unit

import "math"

// A Portion selects consecutive records by their numbers. The file's records make Parts parts, and each part makes
// Count portions. Whichever portion a reader takes of each part, it gets as many records as any other, or one more.
//
// In a file that turns out not to be seekable, the portions of the first part are stripes, and the others are empty.
// Stored positions depend on all this.
type Portion struct {
	Part  int `json:"part"`
	Parts int `json:"parts"`
	Index int `json:"index"`
	Count int `json:"count"`
}

// Bounds returns the numbers of the portion's first record and of the one after its last, in a file of so many.
func (p Portion) Bounds(rows int64) (from, to int64) {
	part, parts, index, count := int64(p.Part), int64(p.Parts), int64(p.Index), int64(p.Count)
	each, extra := rows/count, rows%count
	before := each * part / parts
	length := each*(part+1)/parts - before
	from = before*count + index*length
	switch {
	case part < parts-1:
		return from, from + length
	case index == count-1: // any damage at the file's end is this one's
		return from + extra, math.MaxInt64
	}
	return from + min(index, extra), from + length + min(index+1, extra)
}
