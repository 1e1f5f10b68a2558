package kernel

// A RowPattern says how each cell of a row of numbers is written, apart from its digits and signs. Printing with
// %.18e or %.6f gives every row the same one, and then the cells need not be searched for.
type RowPattern struct {
	runs    []runPattern
	columns int
}

// A runPattern has the patterns of a floatRun's cells.
type runPattern struct {
	// A stride is a cell's size with its delimiter, and without its sign. Its exponent's sign lies at an offset, and
	// exponentBits keep that and the values of its two digits. notKeptBits keep those of the digits that follow the
	// ones that are read.
	strides, exponents, exponentBits, notKeptBits, picks, scales [maxFloatRun]uint32
	cells                                                        [maxFloatRun]cellPattern
	size                                                         int
}

// A cellPattern bounds each byte from a cell's first digit on.
type cellPattern struct{ least, spread [32]byte }

// Learn takes the pattern from a row whose cells are one byte apart. It fails if a cell is not a plain number.
func (p *RowPattern) Learn(text []byte, cells Cells, point byte) bool {
	p.runs, p.columns = p.runs[:0], len(cells.Ends)
	for column, end := range cells.Ends {
		if column%maxFloatRun == 0 {
			p.runs = append(p.runs, runPattern{})
		}
		cell := text[cells.Before[column]+1 : end]
		delimiter := text[end:min(int(end)+1, len(text))]
		if best == portable || !p.runs[len(p.runs)-1].learn(column%maxFloatRun, cell[signOf(cell):], delimiter, point) {
			return false
		}
	}
	return true
}

func (r *runPattern) learn(at int, cell, delimiter []byte, point byte) bool {
	pattern := &r.cells[at]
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
	size := copy(pattern.least[:], cell)
	size += copy(pattern.least[size:], delimiter)
	for i, c := range pattern.least {
		switch {
		case i >= size:
			pattern.spread[i] = 0xff
		case isDigit(c):
			pattern.least[i], pattern.spread[i] = '0', 9
		}
	}
	r.notKeptBits[at] = 0x0f0f0f0f & uint32(firstBytes(max(digits-keptDigits, 0)))
	if hasExponent {
		pattern.least[mantissa+1], pattern.spread[mantissa+1] = '+', '-'-'+'
		r.exponents[at], r.exponentBits[at] = uint32(mantissa+1), 0x0f0fff
	}
	r.strides[at], r.size = uint32(len(cell)+1), r.size+len(cell)+1
	r.picks[at] = uint32((whole*len(digitPicks[0]) + min(digits, keptDigits)) * len(digitPicks[0][0]))
	r.scales[at] = uint32(scaleBias - keptDigits + whole)
	return true
}

// Read is like Floats for a whole row, and also writes where its cells end. It fails unless each has its pattern. Both
// outputs must have Slack.
func (p *RowPattern) Read(text []byte, ends []uint32, out []float32) (hasDeclined, isTaken bool) {
	RequirePadding(text)
	_, _ = ends[:p.columns+Slack], out[:p.columns+Slack]
	next := 0
	for i := range p.runs {
		// The signs and the last load take the kernel no further than the padding.
		if next < 0 || next+p.runs[i].size > len(text)+1 {
			return false, false
		}
		first := i * maxFloatRun
		var declines bool
		next, declines = patternRunAVX2(&text[0], next, &p.runs[i], ends[first:],
			out[first:min(first+maxFloatRun, p.columns)])
		hasDeclined = hasDeclined || declines
	}
	return hasDeclined, next == len(text)+1
}

// patternRunAVX2 returns where the next cell starts, or -1 if a cell has another pattern.
//
//go:noescape
func patternRunAVX2(
	text *byte, start int, pattern *runPattern, ends []uint32, out []float32,
) (next int, hasDeclined bool)
