package hdfsfile

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// times multiplies in Hadoop's field, modulo x⁸ + x⁴ + x³ + x² + 1.
func times(a, b byte) (product byte) {
	for ; b != 0; b >>= 1 {
		product ^= a * (b & 1)
		a = a<<1 ^ 0x1d*(a>>7)
	}
	return product
}

// randomStripe computes the parity cells from the codecs' definitions, without the library.
func randomStripe(coding namenode.Coding) [][]byte {
	random := rand.NewChaCha8([32]byte{})
	cells := make([][]byte, coding.DataUnits+coding.ParityUnits)
	for unit := range cells {
		cells[unit] = make([]byte, coding.CellBytes)
		if unit < coding.DataUnits {
			_, _ = random.Read(cells[unit])
			continue
		}
		for data, cell := range cells[:coding.DataUnits] {
			weight := byte(1)
			for coding.Codec == "rs" && times(weight, byte(unit^data)) != 1 {
				weight++
			}
			for i, value := range cell {
				cells[unit][i] ^= times(weight, value)
			}
		}
	}
	return cells
}

func TestALostCellIsRebuiltFromAnyOthers(t *testing.T) {
	for _, coding := range []namenode.Coding{
		{Codec: "rs", DataUnits: 6, ParityUnits: 3, CellBytes: 1001},
		{Codec: "rs", DataUnits: 3, ParityUnits: 2, CellBytes: 1},
		{Codec: "rs", DataUnits: 2, ParityUnits: 1, CellBytes: 77},
		{Codec: "xor", DataUnits: 2, ParityUnits: 1, CellBytes: 77},
	} {
		stripe := randomStripe(coding)
		for lostUnits := range uint(1) << len(stripe) {
			for lost := range coding.DataUnits {
				if bits.OnesCount(lostUnits) != coding.ParityUnits || lostUnits>>lost&1 == 0 {
					continue
				}
				cells := make([][]byte, len(stripe))
				for unit := range cells {
					if lostUnits>>unit&1 == 0 {
						cells[unit] = stripe[unit]
					}
				}
				if got, err := rebuildCell(coding, cells, lost); !bytes.Equal(got, stripe[lost]) || err != nil {
					t.Errorf("%v without the units %b: unit %d is wrong, %v", coding, lostUnits, lost, err)
				}
			}
		}
	}
}
