package example

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

var kindNames = map[uint64]string{bytesList: "strings", floatList: "floats", int64List: "integers"}

var kindDTypes = map[uint64]batch.DType{bytesList: batch.String, floatList: batch.Float32, int64List: batch.Int64}

func accepts(feature *batch.Feature, kind uint64) bool {
	switch kind {
	case bytesList:
		return feature.DType == batch.String
	case floatList:
		return feature.DType.IsFloat()
	case int64List:
		return feature.DType == batch.Int64 || !feature.Strict && feature.DType != batch.String
	default:
		return true
	}
}

// continuationBits are set in every byte of a varint but its last.
const continuationBits = 0x8080808080808080

// load may read into the record's padding.
func load(data []byte, at int) uint64 { return binary.LittleEndian.Uint64(data[at : at+8]) }

// setScalar takes the one encoding that writers use for a lone float32 or int64, and declines any other.
func setScalar(feature []byte, column *batch.Column, index int) bool {
	size := len(feature) - 4
	if size < 1 || size > 8 {
		return false
	}
	head := uint64(binary.LittleEndian.Uint32(feature)) ^ (uint64(size+2)<<8 | firstField<<16 | uint64(size)<<24)
	word := load(feature, 4)
	switch {
	case head == int64List && column.DType == batch.Int64 && kernel.VarintSize(word) == size:
		batch.Elements[int64](column)[index] = int64(kernel.JoinVarint(word, size))
	case head == floatList && column.DType == batch.Float32 && size == 4:
		binary.LittleEndian.PutUint32(column.Data[4*index:], uint32(word))
	default:
		return false
	}
	return true
}

// countNumbers counts a run of packed numbers. It returns -1 if the run ends in the middle of one.
func countNumbers(kind uint64, part []byte) (count int) {
	switch {
	case kind == floatList && len(part)%4 == 0:
		return len(part) / 4
	case kind == int64List && (len(part) == 0 || part[len(part)-1] < 0x80):
		for ; len(part) >= 8; part = part[8:] {
			count += bits.OnesCount64(^load(part, 0) & continuationBits)
		}
		return count + bits.OnesCount64(^load(part, 0)&continuationBits&(1<<(8*len(part))-1))
	default:
		return -1
	}
}

// setValues stores the count values in parts from the column's element first on.
func setValues(kind uint64, parts [][]byte, into *batch.Builder, column *batch.Column, first, count int) error {
	switch kind {
	case bytesList:
		for i, part := range parts {
			into.SetString(column, first+i, part)
		}
		return nil
	case floatList:
		for _, part := range parts {
			setFloats(part, column, first)
			first += len(part) / 4
		}
		return nil
	}
	switch column.DType {
	case batch.Int64:
		return setVarints(parts, column.DType, batch.Elements[int64](column)[first:first+count])
	case batch.Int32:
		return setVarints(parts, column.DType, batch.Elements[int32](column)[first:first+count])
	case batch.Float32:
		return setVarints(parts, column.DType, batch.Elements[float32](column)[first:first+count])
	case batch.Float64:
		return setVarints(parts, column.DType, batch.Elements[float64](column)[first:first+count])
	default:
		return setVarints(parts, column.DType, column.Data[first:first+count])
	}
}

func setFloats(packed []byte, column *batch.Column, first int) {
	if column.DType == batch.Float32 {
		copy(column.Data[4*first:], packed)
		return
	}
	for i := range len(packed) / 4 {
		column.SetFloat(first+i, float64(math.Float32frombits(binary.LittleEndian.Uint32(packed[4*i:]))))
	}
}

func setVarints[T batch.Number](parts [][]byte, dtype batch.DType, out []T) error {
	least, greatest := dtype.Range()
	for _, part := range parts {
		for at := 0; at < len(part); {
			word := load(part, at)
			if word&continuationBits == 0 && at+8 <= len(part) && greatest >= math.MaxInt8 {
				*(*[8]T)(out) = [8]T{
					T(uint8(word)), T(uint8(word >> 8)), T(uint8(word >> 16)), T(uint8(word >> 24)),
					T(uint8(word >> 32)), T(uint8(word >> 40)), T(uint8(word >> 48)), T(uint8(word >> 56)),
				}
				at, out = at+8, out[8:]
				continue
			}
			size := kernel.VarintSize(word)
			raw := kernel.JoinVarint(word, size)
			if size > 8 {
				raw, size = protowire.ConsumeVarint(part[at:])
				if size < 0 {
					return errMalformed
				}
			}
			value := int64(raw)
			if value < least || value > greatest {
				return fmt.Errorf("%d does not fit in %s", value, dtype)
			}
			out[0] = T(value)
			at, out = at+size, out[1:]
		}
	}
	return nil
}
