package column

import "github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"

// A Recoding replaces each of a column's values by a number of Width bytes.
type Recoding struct {
	Width int
	Apply func(out []byte, stored *Vector)
}

// Recode makes the reader's vectors hold those numbers. It is called before anything is read.
func (r *Reader) Recode(by Recoding) {
	r.recoding, r.stored = by, NewVector(r.vector.Column, int(r.vector.First))
	r.vector.Width = by.Width
}

// decodeValues adds so many of the page's values to the vector.
func (r *Reader) decodeValues(count int) error {
	out := pool.Extend(&r.vector.Values, count*r.vector.Width)
	// A dictionary has been recoded already.
	if _, hasCodes := r.page.values.(*codeDecoder); hasCodes || r.recoding.Apply == nil {
		return r.page.values.decode(out, &r.vector, r.budget)
	}
	r.stored.clear()
	err := r.page.values.decode(pool.Extend(&r.stored.Values, count*r.stored.Width), &r.stored, r.budget)
	if err == nil {
		r.recoding.Apply(out, &r.stored)
	}
	return err
}

// recodeEntries releases a dictionary's values, and returns the dictionary of their numbers.
func (r *Reader) recodeEntries(entries *Vector) *dictionary {
	defer entries.Release()
	numbers := pool.Get(entries.Count() * r.recoding.Width)
	r.recoding.Apply(numbers, entries)
	return &dictionary{values: numbers}
}
