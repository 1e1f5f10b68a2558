package encode

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

func leafOf(column Column) parquet.Node {
	switch dtype := column.dtype(); {
	case column.Kind == batch.Dates:
		return parquet.Date()
	case column.Kind == batch.Times:
		return parquet.TimeAdjusted(parquet.Microsecond, column.IsUTC)
	case column.Kind == batch.Timestamps:
		return parquet.TimestampAdjusted(parquet.Microsecond, column.IsUTC)
	case column.Kind == batch.Decimals:
		return parquet.Decimal(column.Scale, column.Digits, parquet.FixedLenByteArrayType(column.decimalBytes()))
	case column.Kind == batch.Uint64s:
		return parquet.Uint(64)
	case column.Type == Binary:
		return parquet.Leaf(parquet.ByteArrayType)
	case dtype == batch.String:
		return parquet.String()
	case dtype == batch.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case dtype == batch.Float32:
		return parquet.Leaf(parquet.FloatType)
	case dtype == batch.Float64:
		return parquet.Leaf(parquet.DoubleType)
	case dtype == batch.Uint8:
		return parquet.Uint(8)
	default:
		return parquet.Int(8 * dtype.Size())
	}
}

// preparedAs is the dtype of the column's values in a prepared row. A decimal is a string of its stored bytes.
func (c Column) preparedAs() batch.DType {
	switch c.Kind {
	case batch.Dates:
		return batch.Int32
	case batch.Uint64s:
		return batch.Int64
	default:
		return c.dtype()
	}
}

// decimalBytes has room for the digits and a sign.
func (c Column) decimalBytes() int { return int(math.Ceil((float64(c.Digits)*math.Log2(10) + 1) / 8)) }

// appendLogical appends values that are stored otherwise than their feature has them.
func (c Column) appendLogical(dst []byte, values *batch.Values, first, end int) (_ []byte, err error) {
	for index := first; index < end && err == nil; index++ {
		switch c.Kind {
		case batch.Dates:
			dst = binary.LittleEndian.AppendUint32(dst, uint32(values.Int(index)))
		case batch.Uint64s:
			var number uint64
			number, err = strconv.ParseUint(string(values.Bytes(index)), 10, 64)
			dst = binary.LittleEndian.AppendUint64(dst, number)
		default:
			dst, err = c.appendDecimal(dst, string(values.Bytes(index)))
		}
	}
	return dst, err
}

// appendDecimal appends the digits as one integer, in big-endian two's complement.
func (c Column) appendDecimal(dst []byte, text string) ([]byte, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	digits := whole + fraction + strings.Repeat("0", max(c.Scale-len(fraction), 0))
	number, isNumber := new(big.Int).SetString(digits, 10)
	if !isNumber || len(fraction) > c.Scale || len(strings.TrimLeft(digits, "-0")) > c.Digits {
		return nil, fmt.Errorf("column %q holds %s, which does not fit its type, decimal(%d,%d); "+
			"--strings keeps a column's text", c.Name, text, c.Digits, c.Scale)
	}
	size := c.decimalBytes()
	if number.Sign() < 0 {
		number.Add(number, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	dst = append(binary.AppendUvarint(dst, uint64(size)), make([]byte, size)...)
	number.FillBytes(dst[len(dst)-size:])
	return dst, nil
}
