package hdfsfile

import "github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"

// Both codecs make each parity cell a weighted sum of its stripe's data cells, in the field GF(256).
// XOR's weights are 1. Reed-Solomon's are a Cauchy matrix.
const (
	codecXOR         = "xor"
	codecReedSolomon = "rs"
)

// times multiplies modulo x⁸ + x⁴ + x³ + x² + 1.
func times(a, b byte) (product byte) {
	for ; b != 0; b >>= 1 {
		product ^= a * (b & 1)
		a = a<<1 ^ 0x1d*(a>>7)
	}
	return product
}

func inverse(a byte) byte {
	power := byte(1)
	for range 254 {
		power = times(power, a)
	}
	return power
}

// recipe says how much of each data unit a unit is made of.
func recipe(coding namenode.Coding, index int) []byte {
	row := make([]byte, coding.DataUnits)
	for data := range row {
		switch {
		case index == data, index >= coding.DataUnits && coding.Codec == codecXOR:
			row[data] = 1
		case index >= coding.DataUnits:
			row[data] = inverse(byte(index ^ data))
		}
	}
	return row
}

// weights says how much of each source makes a lost data unit. There are as many sources as data units.
func weights(coding namenode.Coding, sources []int, lost int) []byte {
	count := len(sources)
	rows := make([][]byte, count) // the sources' recipes, beside what becomes their inverse
	for i, source := range sources {
		rows[i] = append(recipe(coding, source), make([]byte, count)...)
		rows[i][count+i] = 1
	}
	for column := range count {
		pivot := column
		for rows[pivot][column] == 0 { // any sources are independent, so there is one
			pivot++
		}
		rows[column], rows[pivot] = rows[pivot], rows[column]
		rows[column] = combine([]byte{inverse(rows[column][column])}, rows[column:column+1])
		for i, row := range rows {
			if i != column {
				rows[i] = combine([]byte{1, row[column]}, [][]byte{row, rows[column]})
			}
		}
	}
	return rows[lost][count:]
}

// combine returns the weighted sum of cells of one length.
func combine(weights []byte, cells [][]byte) []byte {
	sum := make([]byte, len(cells[0]))
	for i, cell := range cells {
		var multiples [256]byte
		for value := range multiples {
			multiples[value] = times(byte(value), weights[i])
		}
		for at, value := range cell {
			sum[at] ^= multiples[value]
		}
	}
	return sum
}
