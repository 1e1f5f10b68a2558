package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unsafe"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// maxTextBytes is the longest that a decimal gets.
const maxTextBytes = 80

var (
	errWideDecimal = fmt.Errorf("a decimal has no bytes, or more than %d", schema.MaxDecimalBytes)
	errOldTime     = errors.New("a timestamp before 1900 is in Spark's legacy calendar, and in a time zone whose " +
		"history only Java knows; have Spark write it again with spark.sql.parquet.datetimeRebaseModeInWrite and " +
		"spark.sql.parquet.int96RebaseModeInWrite set to CORRECTED")
)

// A converter turns a column's values into a feature's elements. The first step gives plain numbers for what is stored
// otherwise, and the second casts those (cast.go). Either may be absent.
type converter struct {
	from     schema.Type
	to       batch.DType
	calendar calendar
	// mustBeExact forbids rounding, since the user has not chosen the dtype.
	mustBeExact bool

	decode func(c *converter, out []byte, values *column.Vector)
	cast   func(c *converter, out, numbers []byte)
	// decodedSize is the size of what decode gives.
	decodedSize int

	decoded, converted, scratch []byte
	// texts has the long strings that decode has made.
	texts  column.Texts
	faults faults
}

func elementSize(of batch.DType) int {
	if of == batch.String {
		return column.ViewSize
	}
	return of.Size()
}

// prepare chooses the steps.
func (c *converter) prepare() error {
	kind, isWide := c.from.Kind, c.from.Physical == thrift.Int64
	hasText := kind == schema.Decimal || kind == schema.Unsigned && isWide
	switch {
	case !c.from.IsReadable():
		return fmt.Errorf("it holds %s, which no feature can have", c.from.Kind)
	case kind == schema.Null:
		c.decode, c.decodedSize = decodeNothing, elementSize(c.to)
	case kind == schema.String && c.to == batch.String:
	case hasText && c.to == batch.String:
		c.decode, c.decodedSize = decodeText, column.ViewSize
	case kind == schema.String || c.to == batch.String:
		return fmt.Errorf("it holds %s, which cannot be read as %s; this file's can be read as %s",
			kind, c.to, dtypeOf(c.from))
	case kind == schema.Decimal && c.to.IsFloat():
		setSteps[float64](c, decodeFractions)
	case kind == schema.Decimal:
		setSteps[int64](c, decodeWholeDecimals)
	case kind == schema.Date && c.calendar.isOldFor(c.from):
		setSteps[int64](c, decodeOldDates)
	case c.from.Unit > 0 && (!isWide || c.from.Unit != time.Microsecond || c.calendar.isOldFor(c.from)):
		setSteps[int64](c, decodeTimes)
	case kind == schema.Float && c.from.Length == 2:
		setSteps[float32](c, decodeHalves)
	case kind == schema.Float && c.from.Physical == thrift.Float:
		setSteps[float32](c, nil)
	case kind == schema.Float:
		setSteps[float64](c, nil)
	case kind == schema.Bool:
		setSteps[uint8](c, nil)
	case kind == schema.Unsigned && isWide:
		setSteps[uint64](c, nil)
	case kind == schema.Unsigned:
		setSteps[uint32](c, nil)
	case isWide:
		setSteps[int64](c, nil)
	default:
		setSteps[int32](c, nil)
	}
	return nil
}

func setSteps[T number](c *converter, decode func(*converter, []byte, *column.Vector)) {
	c.decode, c.decodedSize, c.cast = decode, int(unsafe.Sizeof(T(0))), castFrom[T](c.to)
}

// convert returns padded elements, which are valid until the next call and while the vector is.
func (c *converter) convert(values *column.Vector, budget *column.Budget) ([]byte, error) {
	c.faults.found, c.texts.Own = c.faults.found[:0], c.texts.Own[:0]
	if values.Values == nil {
		values.Values = pool.Get(0)
	}
	elements, count := values.Values, values.Count()
	if c.decode != nil {
		if err := budget.Spend(count * (c.decodedSize + maxTextBytes*boolToInt(c.to == batch.String))); err != nil {
			return nil, err
		}
		c.decoded, c.scratch = pool.Resize(c.decoded, count*c.decodedSize), pool.Resize(c.scratch, maxTextBytes)
		c.faults.startPass(values)
		c.decode(c, c.decoded, values)
		elements = c.decoded
	}
	if c.cast != nil {
		if err := budget.Spend(count * c.to.Size()); err != nil {
			return nil, err
		}
		c.converted = pool.Resize(c.converted, count*c.to.Size())
		c.faults.startPass(values)
		c.cast(c, c.converted, elements)
		elements = c.converted
	}
	return elements, nil
}

func (c *converter) release() {
	for _, buffer := range []*[]byte{&c.decoded, &c.converted, &c.scratch, &c.texts.Own} {
		pool.Put(*buffer)
		*buffer = nil
	}
}

func boolToInt(is bool) int {
	if is {
		return 1
	}
	return 0
}

// asString is for a callee that does not keep the text.
func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func (c *converter) misfit(index int, value any) {
	if !c.faults.hasFailed(index) {
		c.faults.add(index, fmt.Errorf("%v does not fit in %s", value, c.to))
	}
}

func decodeNothing(c *converter, out []byte, values *column.Vector) {
	clear(out)
	for i := range values.Count() {
		c.faults.add(i, errors.New("it has a value, though its type says that it has only nulls"))
	}
}

func (c *converter) decimalAt(values *column.Vector, index int) wide {
	if c.from.Kind == schema.Unsigned {
		return wide{3: pool.As[uint64](values.Values)[index]}
	}
	number, isValid := readDecimal(values.Value(index), c.from.Physical)
	if !isValid {
		c.faults.add(index, errWideDecimal)
	}
	return number
}

func decodeText(c *converter, out []byte, values *column.Vector) {
	views := pool.As[column.View](out)
	for i := range views {
		c.texts.Set(&views[i], c.decimalAt(values, i).appendText(c.scratch[:0], c.from.Scale))
	}
}

func decodeFractions(c *converter, out []byte, values *column.Vector) {
	numbers := pool.As[float64](out)
	for i := range numbers {
		number := c.decimalAt(values, i)
		numbers[i] = number.asFloat(c.from.Scale, c.scratch)
		if small, fits := number.asInt64(); c.mustBeExact && c.from.Scale == 0 && (!fits || !isExactFloat(small)) {
			c.misfit(i, string(number.appendText(nil, 0)))
		}
	}
}

func decodeWholeDecimals(c *converter, out []byte, values *column.Vector) {
	numbers := pool.As[int64](out)
	for i := range numbers {
		number, fits := c.decimalAt(values, i), false
		numbers[i], fits = number.asInt64()
		if fits && c.from.Scale == 0 {
			continue
		}
		text := number.appendText(c.scratch[:0], c.from.Scale)
		whole, fraction, _ := bytes.Cut(text, []byte("."))
		var err error
		numbers[i], err = strconv.ParseInt(asString(whole), 10, 64)
		if err != nil || len(bytes.TrimRight(fraction, "0")) > 0 {
			numbers[i] = 0
			c.misfit(i, string(text))
		}
	}
}

func decodeOldDates(_ *converter, out []byte, values *column.Vector) {
	days := pool.As[int64](out)
	for i, day := range pool.As[int32](values.Values) {
		days[i] = rebaseDay(int64(day))
	}
}

// decodeTimes gives microseconds, and rounds nanoseconds down.
func decodeTimes(c *converter, out []byte, values *column.Vector) {
	const perMicro = 1000
	micros := max(c.from.Unit.Microseconds(), 1)
	least, greatest := math.MinInt64/micros, math.MaxInt64/micros
	times, isOld := pool.As[int64](out), c.calendar.isOldFor(c.from)
	for i := range times {
		count := readInteger(values.Values[i*values.Width:][:values.Width])
		switch {
		case c.from.Unit == time.Nanosecond:
			count = floorDivide(count, perMicro)
		case c.from.Unit == time.Microsecond:
		case count < least || count > greatest:
			c.faults.add(i, fmt.Errorf("%d times %v are too many microseconds for int64", count, c.from.Unit))
		default:
			count *= micros
		}
		if isOld && count < dayOf1900*microsPerDay {
			if !c.calendar.isUTC {
				c.faults.add(i, errOldTime)
			}
			count = rebase(count, microsPerDay)
		}
		times[i] = count
	}
}

// readInteger takes a signed one of 4 or 8 bytes, or an INT96. That is the nanoseconds of a day and then the day, and
// it gives microseconds. Spark's overflow in writing its latest times is undone by overflowing too.
func readInteger(value []byte) int64 {
	switch len(value) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(value)))
	case 8:
		return int64(binary.LittleEndian.Uint64(value))
	default:
		return (readInteger(value[8:])-julianDayOf1970)*microsPerDay + readInteger(value[:8])/1000
	}
}

func decodeHalves(_ *converter, out []byte, values *column.Vector) {
	floats := pool.As[float32](out)
	for i, half := range pool.As[uint16](values.Values) {
		floats[i] = fromHalf(half)
	}
}

// fromHalf puts a float16's bits where a float32 has them, and then corrects the exponent's bias.
func fromHalf(half uint16) float32 {
	const exponentBits, biasChange = 0x7c00, 1 << (127 - 15)
	moved := uint32(half&0x8000)<<16 | uint32(half&0x7fff)<<13
	if half&exponentBits == exponentBits {
		return math.Float32frombits(moved | 0xff<<23)
	}
	return math.Float32frombits(moved) * biasChange
}
