package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// A literal says how a column's value, as a plain page has it, compares with one of a filter's. Nothing is rounded for
// that, except that a float column takes the literal as a float.
type literal func(value []byte) int

// literalsOf leaves out nulls, and sorts the rest. Its error completes a sentence that starts with the column.
func literalsOf(given filter.Condition, of schema.Type, days calendar) ([]literal, error) {
	isNull := func(value filter.Value) bool { return value.Kind == filter.Null }
	values := slices.DeleteFunc(slices.Clone(given.Values), isNull)
	switch of.Kind {
	case schema.String:
		parse := func(value filter.Value) ([]byte, bool) { return []byte(value.Text), value.Kind == filter.String }
		return sortedLiterals(values, of, parse, bytes.Compare, func(own []byte) literal {
			return func(value []byte) int { return bytes.Compare(value, own) }
		})
	case schema.Float:
		parse := func(value filter.Value) (float64, bool) {
			number, _ := strconv.ParseFloat(value.Text, 64) // one that is too large is infinite
			// No float32 is exactly 0.1, so that means the nearest one.
			if of.Physical == thrift.Float && math.Abs(number) <= math.MaxFloat32 {
				number = float64(float32(number))
			}
			return number, value.Kind == filter.Number
		}
		return sortedLiterals(values, of, parse, cmp.Compare, func(own float64) literal {
			return func(value []byte) int { return cmp.Compare(readFloat(value), own) }
		})
	default:
		parse := func(value filter.Value) (*big.Rat, bool) { return inStoredUnits(value, of) }
		read := exactReader(of, days)
		return sortedLiterals(values, of, parse, (*big.Rat).Cmp, func(own *big.Rat) literal {
			return exactLiteral(own, read)
		})
	}
}

func sortedLiterals[T any](
	values []filter.Value, of schema.Type, parse func(filter.Value) (T, bool), compare func(a, b T) int,
	bind func(T) literal,
) (literals []literal, _ error) {
	parsed := make([]T, len(values))
	for i, value := range values {
		var isValid bool
		parsed[i], isValid = parse(value)
		if !isValid {
			return nil, fmt.Errorf("holds %s, which cannot be compared with the %s %q", of.Kind, value.Kind, value.Text)
		}
	}
	slices.SortFunc(parsed, compare)
	for _, each := range parsed {
		literals = append(literals, bind(each))
	}
	return literals, nil
}

// beyondAll is above every value that a column can hold.
var beyondAll = new(big.Int).Lsh(big.NewInt(1), 8*schema.MaxDecimalBytes-1)

// inStoredUnits takes a number as the feed delivers the column: in days for a date, and in microseconds for a time.
func inStoredUnits(value filter.Value, of schema.Type) (number *big.Rat, isValid bool) {
	unit := of.Unit
	if of.Kind == schema.Date {
		unit = 24 * time.Hour
	}
	switch {
	case of.Kind == schema.Bool || value.Kind == filter.Bool:
		areBothBools := of.Kind == schema.Bool && value.Kind == filter.Bool
		return big.NewRat(int64(boolToInt(value.Text == "true")), 1), areBothBools
	case value.Kind != filter.Number:
		at, isTime := filter.ParseTime(value.Text)
		if !isTime || of.Kind != schema.Date && of.Kind != schema.Timestamp {
			return nil, false
		}
		number = new(big.Rat).Mul(big.NewRat(at.Unix(), 1), big.NewRat(int64(time.Second), int64(unit)))
		return number.Add(number, big.NewRat(int64(at.Nanosecond()), int64(unit))), true
	case strings.HasSuffix(value.Text, "inf"):
		return new(big.Rat).SetFrac(beyondAll, big.NewInt(int64(1-2*boolToInt(value.Text[0] == '-')))), true
	}
	number, isValid = new(big.Rat).SetString(value.Text)
	if !isValid {
		return nil, false
	}
	if of.Unit > 0 {
		number.Mul(number, big.NewRat(int64(time.Microsecond), int64(of.Unit)))
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(of.Scale)), nil)
	return number.Mul(number, new(big.Rat).SetInt(power)), true
}

// isNear1900OrBefore allows a day for the difference between time zones. A null or an infinity is near nothing.
func isNear1900OrBefore(value filter.Value, of schema.Type) bool {
	number, isValid := inStoredUnits(value, of)
	limit := new(big.Rat).Mul(big.NewRat(dayOf1900+1, 1), big.NewRat(int64(24*time.Hour), int64(of.Unit)))
	return isValid && value.Text != "-inf" && number.Cmp(limit) < 0
}

// exactReader returns the function that reads the integer which a value is stored as.
func exactReader(of schema.Type, days calendar) func(value []byte) wide {
	isOld := days.isOldFor(of)
	switch {
	case of.Kind == schema.Bool:
		return func(value []byte) wide { return wide{3: uint64(value[0] & 1)} }
	case of.Kind == schema.Decimal:
		return func(value []byte) wide {
			number, _ := readDecimal(value, of.Physical) // delivering it would report the fault
			return number
		}
	case of.Kind == schema.Unsigned:
		return func(value []byte) wide {
			return wide{3: uint64(readInteger(value)) & (math.MaxUint64 >> (64 - 8*len(value)))}
		}
	case of.Kind == schema.Date && isOld:
		return func(value []byte) wide { return wideOf(rebaseDay(readInteger(value))) }
	case of.Kind == schema.Timestamp && isOld:
		perDay := int64(24 * time.Hour / of.Unit)
		return func(value []byte) wide { return wideOf(rebase(readInteger(value), perDay)) }
	default:
		return func(value []byte) wide { return wideOf(readInteger(value)) }
	}
}

func exactLiteral(number *big.Rat, read func([]byte) wide) literal {
	floor := new(big.Int).Div(number.Num(), number.Denom())
	if floor.CmpAbs(beyondAll) >= 0 {
		return func([]byte) int { return -floor.Sign() }
	}
	if floor.Sign() < 0 { // this gives its two's complement
		floor.Add(floor, new(big.Int).Lsh(beyondAll, 1))
	}
	own, _ := readDecimal(floor.FillBytes(make([]byte, schema.MaxDecimalBytes)), thrift.ByteArray)
	atFloor := -boolToInt(!number.IsInt())
	return func(value []byte) int { return cmp.Or(read(value).compare(own), atFloor) }
}

func readFloat(value []byte) float64 {
	switch len(value) {
	case 2:
		return float64(fromHalf(binary.LittleEndian.Uint16(value)))
	case 4:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	default:
		return math.Float64frombits(binary.LittleEndian.Uint64(value))
	}
}

func isNaN(value []byte, of schema.Type) bool {
	return of.Kind == schema.Float && math.IsNaN(readFloat(value))
}
