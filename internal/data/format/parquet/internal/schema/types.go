package schema

import (
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// A Type says how a column's values are stored, and what they mean.
type Type struct {
	Physical format.Type
	// Length is the size of a byte array of fixed length.
	Length int
	Kind   Kind
	// Scale is how many of a decimal's digits come after the point.
	Scale int
	// Unit is that of a time, a timestamp or a duration.
	Unit time.Duration
	// IsLocal says that a timestamp is a wall clock's, in no time zone.
	IsLocal bool
}

// A Kind is what values mean. Its text is for messages.
type Kind string

// These are all the kinds.
const (
	Bool      Kind = "bools"
	Signed    Kind = "integers"
	Unsigned  Kind = "unsigned integers"
	Float     Kind = "floats"
	Decimal   Kind = "decimals"
	Date      Kind = "dates"
	Time      Kind = "times of day"
	Timestamp Kind = "timestamps"
	Duration  Kind = "durations"
	String    Kind = "strings"
	// Null is the kind of a column that has never had a value.
	Null Kind = "nulls"

	// Interval and Invalid cannot be read.
	Interval Kind = "intervals"
	Invalid  Kind = "values of a type that is not valid"
)

// MaxDecimalBytes holds 76 digits, which is the most that any writer allows.
const MaxDecimalBytes = 32

const maxScale = 76

// IsReadable is false for the kinds that no feature can have.
func (t Type) IsReadable() bool { return t.Kind != Interval && t.Kind != Invalid }

// HasStrings says that values are decoded as strings, and not as a fixed number of bytes.
func (t Type) HasStrings() bool {
	return t.Physical == format.ByteArray || t.Physical == format.FixedLenByteArray && t.Kind == String
}

// StoredWidth is the bytes of a plain value, or 0 if that varies. A bool counts as a byte.
func (t Type) StoredWidth() int {
	switch t.Physical {
	case format.Boolean:
		return 1
	case format.Int32, format.Float:
		return 4
	case format.Int64, format.Double:
		return 8
	case format.Int96:
		return 12
	default:
		return t.Length
	}
}

func (t Type) String() string {
	return string(t.Kind) + " (" + strings.ToLower(t.Physical.String()) + ")"
}

var plainKinds = map[format.Type]Kind{
	format.Boolean: Bool, format.Int32: Signed, format.Int64: Signed, format.Int96: Timestamp,
	format.Float: Float, format.Double: Float, format.ByteArray: String, format.FixedLenByteArray: String,
}

func typeOf(element *format.SchemaElement) Type {
	t := Type{Physical: element.Type.V, Kind: plainKinds[element.Type.V]}
	if t.Physical == format.FixedLenByteArray {
		t.Length = int(element.TypeLength.V)
	}
	if t.Physical == format.Int96 {
		t.Unit = time.Microsecond
		return t
	}
	if element.ConvertedType.Valid {
		t.addConverted(element)
	}
	t.addLogical(element.LogicalType.Value)
	// A damaged file's two annotations may disagree, and the newer one counts.
	if t.Kind != Decimal {
		t.Scale = 0
	}
	if t.Kind != Time && t.Kind != Timestamp {
		t.Unit = 0
	}
	if !t.isValid() {
		t.Kind = Invalid
	}
	return t
}

func (t *Type) addConverted(element *format.SchemaElement) {
	switch element.ConvertedType.V {
	case deprecated.Decimal:
		t.Kind, t.Scale = Decimal, int(element.Scale.V)
	case deprecated.Date:
		t.Kind = Date
	case deprecated.TimeMillis:
		t.Kind, t.Unit = Time, time.Millisecond
	case deprecated.TimeMicros:
		t.Kind, t.Unit = Time, time.Microsecond
	case deprecated.TimestampMillis:
		t.Kind, t.Unit = Timestamp, time.Millisecond
	case deprecated.TimestampMicros:
		t.Kind, t.Unit = Timestamp, time.Microsecond
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		t.Kind = Unsigned
	case deprecated.Interval:
		t.Kind = Interval
	default: // the physical type says all
	}
}

// addLogical leaves a type that it does not know as it is stored, as the specification asks.
func (t *Type) addLogical(logical format.LogicalTypeValue) {
	switch logical := logical.(type) {
	case *format.DecimalType:
		t.Kind, t.Scale = Decimal, int(logical.Scale)
	case *format.DateType:
		t.Kind = Date
	case *format.TimeType:
		t.Kind, t.Unit = Time, durationOf(logical.Unit)
	case *format.TimestampType:
		t.Kind, t.Unit, t.IsLocal = Timestamp, durationOf(logical.Unit), !logical.IsAdjustedToUTC
	case *format.IntType:
		t.Kind = Unsigned
		if logical.IsSigned {
			t.Kind = Signed
		}
	case *format.Float16Type:
		t.Kind = Float
	case *format.NullType:
		t.Kind = Null
	}
}

func durationOf(unit format.TimeUnit) time.Duration {
	if unit.Value == nil {
		return 0
	}
	return unit.Value.Duration()
}

func (t *Type) isValid() bool {
	isInteger := t.Physical == format.Int32 || t.Physical == format.Int64
	if plainKinds[t.Physical] == "" || t.Physical == format.FixedLenByteArray && t.Length < 1 {
		return false
	}
	switch t.Kind {
	case Signed, Unsigned:
		return isInteger
	case Float:
		return t.Physical == format.Float || t.Physical == format.Double || t.Length == 2
	case Decimal:
		return (isInteger || plainKinds[t.Physical] == String) && t.Length <= MaxDecimalBytes &&
			t.Scale >= 0 && t.Scale <= maxScale
	case Date:
		return t.Physical == format.Int32
	case Time:
		return isInteger && t.Unit > 0
	case Timestamp:
		return t.Physical == format.Int64 && t.Unit > 0
	default:
		return true
	}
}
