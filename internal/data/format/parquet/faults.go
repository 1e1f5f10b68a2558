package parquet

import "github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"

// A fault is a value that does not fit.
type fault struct {
	row   int
	cause error
}

// faults collects those of a vector. It keeps only a row's first in each pass, since a list may have millions.
type faults struct {
	found  []fault
	vector *column.Vector
	// The first so many rows, which have so many values, have been dealt with in this pass.
	rows, values int
}

// startPass comes before values are looked at in their order.
func (f *faults) startPass(over *column.Vector) { f.vector, f.rows, f.values = over, 0, 0 }

// hasFailed says that a value is in the row of the latest fault.
func (f *faults) hasFailed(index int) bool { return index < f.values }

func (f *faults) add(index int, cause error) {
	if f.hasFailed(index) {
		return
	}
	for ; f.values <= index; f.rows++ {
		f.values += f.vector.ValuesIn(f.rows)
	}
	f.found = append(f.found, fault{f.rows - 1, cause})
}
