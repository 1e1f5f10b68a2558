package csv

import (
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// Most tests need package detect, which imports this one, so they are in package csv_test.

const MaxColumns, MinSmallColumns = maxColumns, minSmallColumns

// Commas is RFC 4180's own dialect.
var Commas = Dialect{Delimiter: ',', Quote: '"', Escape: NoByte}

// WithoutKernels makes a decoder, whose features are all of one dtype, pass every cell to the general code.
func WithoutKernels(fast batch.Decoder) batch.Decoder {
	if table, isTable := fast.(*tableDecoder); isTable {
		fast = table.decoder
	}
	general := fast.(*decoder)
	general.small = nil
	general.index.marks = kernel.Marks{}
	general.groups[0].dtype = 0
	return general
}
