package column

import (
	"fmt"
	"sync/atomic"
)

const (
	// MaxBytes limits one page, and one decoded row.
	MaxBytes = 1 << 30
	// maxHeldBytes limits the pages and dictionaries of all the columns that are read together.
	maxHeldBytes = 4 << 30
)

var (
	// ErrTooLarge says that a [Budget] is spent.
	ErrTooLarge = fmt.Errorf("a row takes more than %d GiB once it is decoded, which is the limit", MaxBytes>>30)

	errHeldTooMuch = fmt.Errorf("a page and the dictionary of each wanted column take more than %d GiB together, "+
		"which is the limit; read fewer columns, or write the table with smaller pages", maxHeldBytes>>30)
)

// A Budget is the memory that is left for the rows that are being read.
type Budget int

// Spend is called before memory is taken.
func (b *Budget) Spend(bytes int) error {
	*b -= Budget(bytes)
	if *b < 0 {
		return ErrTooLarge
	}
	return nil
}

// Held counts the bytes of some readers' pages and dictionaries. It is safe for concurrent use.
type Held struct{ bytes atomic.Int64 }

// A share is the part of a [Held] that one page or dictionary has.
type share struct {
	of    *Held
	bytes int
}

// grow is called before memory is taken.
func (s *share) grow(bytes int) error {
	s.bytes += bytes
	if s.of.bytes.Add(int64(bytes)) > maxHeldBytes {
		return errHeldTooMuch
	}
	return nil
}

func (s *share) release() {
	s.of.bytes.Add(int64(-s.bytes))
	s.bytes = 0
}
