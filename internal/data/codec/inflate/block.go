package inflate

import "errors"

var (
	errBlockKind  = errors.New("a block is of no known kind")
	errStoredSize = errors.New("a stored block's two sizes disagree")
	errAlphabet   = errors.New("a block has codes for too many symbols")
	errRepeat     = errors.New("a block's code lengths have an impossible repeat")
)

func (r *Reader) openBlock() error {
	const stored, fixed, dynamic = 0, 1, 2
	header, err := r.input.take(3)
	if err != nil {
		return err
	}
	r.isLastBlock = header&1 != 0
	switch header >> 1 {
	case stored:
		r.storedLeft, err = readStoredSize(&r.input)
	case fixed:
		r.codes, err = fixedCodes()
	case dynamic:
		r.codes, err = &r.dynamic, r.dynamic.read(&r.input)
	default:
		err = errBlockKind
	}
	return err
}

func readStoredSize(input *bitReader) (int, error) {
	input.skipToByte()
	sizes, err := input.take(32)
	size, complement := uint16(sizes), uint16(sizes>>16)
	if err == nil && size != ^complement {
		err = errStoredSize
	}
	return int(size), err
}

// read takes the codes from a dynamic block's header.
func (c *codes) read(input *bitReader) error {
	counts, err := input.take(5 + 5 + 4)
	if err != nil {
		return err
	}
	literals, distances, sizeSymbols := 257+counts&31, 1+counts>>5&31, 4+counts>>10
	if literals > usableLiteralSymbols || distances > usableDistanceSymbols {
		return errAlphabet
	}
	sizeCode := &c.distances // which is free until the sizes are known
	if err := readSizeCode(input, sizeCode, sizeSymbols); err != nil {
		return err
	}
	var sizes [usableLiteralSymbols + usableDistanceSymbols]uint8
	if err := readSizes(input, sizeCode, sizes[:literals+distances]); err != nil {
		return err
	}
	return c.build(sizes[:literals], sizes[literals:][:distances])
}

const sizeRootBits = 7

var sizeSymbolOrder = [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

func readSizeCode(input *bitReader, sizeCode *table, symbols int) error {
	var sizes [len(sizeSymbolOrder)]uint8
	for _, symbol := range sizeSymbolOrder[:symbols] {
		size, err := input.take(3)
		if err != nil {
			return err
		}
		sizes[symbol] = uint8(size)
	}
	return sizeCode.build(sizes[:], sizeMeanings, sizeRootBits)
}

// readSizes expects sizes to hold zeros.
func readSizes(input *bitReader, sizeCode *table, sizes []uint8) error {
	for at := 0; at < len(sizes); {
		symbol, value, err := input.decode(sizeCode, sizeRootBits)
		repeatsLast := symbol.extraBits() == repeatLastExtraBits
		switch {
		case err != nil:
			return err
		case symbol&isLiteral != 0:
			sizes[at] = uint8(value)
			at++
		case at+value > len(sizes) || repeatsLast && at == 0:
			return errRepeat
		case repeatsLast:
			for end := at + value; at < end; at++ {
				sizes[at] = sizes[at-1]
			}
		default:
			at += value
		}
	}
	return nil
}
