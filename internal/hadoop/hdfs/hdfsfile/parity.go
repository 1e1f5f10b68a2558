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

// newDecoder returns what rebuilds the lost cells of a codec, which must be in codecMatrices.
//
// It is called only once a cell is lost, so a process that reads healthy files pays nothing for the library. On an x86
// CPU without SSSE3, its first use builds a table of 32 MiB.
func newDecoder(coding namenode.Coding) (reedsolomon.Encoder, error) {
	return reedsolomon.New(coding.DataUnits, coding.ParityUnits,
		codecMatrices[coding.Codec](), reedsolomon.WithMaxGoroutines(1))
}
