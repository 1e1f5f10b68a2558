package hdfsfile

import (
	"github.com/klauspost/reedsolomon"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// codecMatrices gives the matrix of each of Hadoop's codecs whose lost cells can be rebuilt. XOR's one parity unit is
// the plain sum of the data units, and Reed-Solomon's parity units are sums that a Cauchy matrix weights.
var codecMatrices = map[string]func() reedsolomon.Option{
	"xor": reedsolomon.WithFastOneParityMatrix,
	"rs":  reedsolomon.WithCauchyMatrix,
}

// rebuildCell returns the cell that a stripe has in a lost data unit. Cells has an element for each unit, which is nil
// if that unit was not read. The codec must be in codecMatrices.
//
// The library does its work only here, so a process that reads healthy files pays nothing for it. On an x86 CPU without
// SSSE3, its first use builds a table of 32 MiB.
func rebuildCell(coding namenode.Coding, cells [][]byte, lost int) ([]byte, error) {
	decoder, err := reedsolomon.New(coding.DataUnits, coding.ParityUnits,
		codecMatrices[coding.Codec](), reedsolomon.WithMaxGoroutines(1))
	if err != nil {
		return nil, err
	}
	wanted := make([]bool, coding.DataUnits)
	wanted[lost] = true
	err = decoder.ReconstructSome(cells, wanted)
	return cells[lost], err
}
