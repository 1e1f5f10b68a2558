package kernel

// RowFormats says how each cell of a row of numbers is written, apart from its digits and signs. A format such as
// %.18e or %.6f gives every row the same ones, and then the cells need not be searched for.
type RowFormats struct {
	runs    []formatRun
	columns int
}

// A formatRun has the formats of a floatRun's cells.
type formatRun struct {
	// A stride is a cell's size with its delimiter, and without its sign. Its exponent's sign lies at an offset, and
	// exponentBits keep that and the values of its two digits. notKeptBits keep those of the digits that follow the
	// ones that are read.
	strides, exponents, exponentBits, notKeptBits, picks, scales [maxFloatRun]uint32
	cells                                                        [maxFloatRun]cellFormat
	size                                                         int
}

// A cellFormat bounds each byte from a cell's first digit on.
type cellFormat struct{ least, spread [32]byte }

// Learn takes the formats from a row whose cells are one byte apart. It fails if a cell is not a plain number.
func (f *RowFormats) Learn(text []byte, cells Cells, point byte) bool {
	f.runs, f.columns = f.runs[:0], len(cells.Ends)
	for column, end := range cells.Ends {
		if column%maxFloatRun == 0 {
			f.runs = append(f.runs, formatRun{})
		}
		cell := text[cells.Before[column]+1 : end]
		delimiter := text[end:min(int(end)+1, len(text))]
		if best == portable || !f.runs[len(f.runs)-1].learn(column%maxFloatRun, cell[signOf(cell):], delimiter, point) {
			return false
		}
	}
	return true
}

func (r *formatRun) learn(at int, cell, delimiter []byte, point byte) bool {
	format := &r.cells[at]
	whole, _ := scanDigits(cell, 0, 0)
	mantissa, digits := whole, whole
	if whole < len(cell) && cell[whole] == point {
		mantissa, _ = scanDigits(cell, whole+1, 0)
		digits = mantissa - 1
	}
	exponent := cell[mantissa:]
	hasExponent := len(exponent) == len("e+00") && exponent[0]|0x20 == 'e' &&
		(exponent[1] == '+' || exponent[1] == '-') && isDigit(exponent[2]) && isDigit(exponent[3])
	if whole == 0 || whole > keptDigits || digits > keptDigits+4 || len(exponent) > 0 && !hasExponent {
		return false
	}
	size := copy(format.least[:], cell)
	size += copy(format.least[size:], delimiter)
	for i, c := range format.least {
		switch {
		case i >= size:
			format.spread[i] = 0xff
		case isDigit(c):
			format.least[i], format.spread[i] = '0', 9
		}
	}
	r.notKeptBits[at] = 0x0f0f0f0f & uint32(firstBytes(max(digits-keptDigits, 0)))
	if hasExponent {
		format.least[mantissa+1], format.spread[mantissa+1] = '+', '-'-'+'
		r.exponents[at], r.exponentBits[at] = uint32(mantissa+1), 0x0f0fff
	}
	r.strides[at], r.size = uint32(len(cell)+1), r.size+len(cell)+1
	r.picks[at] = uint32((whole*len(digitPicks[0]) + min(digits, keptDigits)) * len(digitPicks[0][0]))
	r.scales[at] = uint32(scaleBias - keptDigits + whole)
	return true
}

// Read is like Floats for a whole row, and also writes where its cells end. It fails unless each has its format. Both
// outputs must have Slack.
func (f *RowFormats) Read(text []byte, ends []uint32, out []float32) (hasDeclined, isTaken bool) {
	RequirePadding(text)
	_, _ = ends[:f.columns+Slack], out[:f.columns+Slack]
	next := 0
	for i := range f.runs {
		// The signs and the last load take the kernel no further than the padding.
		if next < 0 || next+f.runs[i].size > len(text)+1 {
			return false, false
		}
		first := i * maxFloatRun
		var declines bool
		next, declines = formattedRunAVX2(&text[0], next, &f.runs[i], ends[first:],
			out[first:min(first+maxFloatRun, f.columns)])
		hasDeclined = hasDeclined || declines
	}
	return hasDeclined, next == len(text)+1
}

// formattedRunAVX2 returns where the next cell starts, or -1 if a cell has another format.
//
//go:noescape
func formattedRunAVX2(
	text *byte, start int, formats *formatRun, ends []uint32, out []float32,
) (next int, hasDeclined bool)
