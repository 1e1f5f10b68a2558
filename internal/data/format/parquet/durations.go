package parquet

import (
	"encoding/base64"
	"time"

	flatbuffers "github.com/google/flatbuffers/go"
	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// Parquet has no type for a duration. So pandas, pyarrow and polars store plain integers, and keep their unit in a copy
// of Arrow's schema. These are the places of its fields, from Arrow's Message.fbs and Schema.fbs.
const (
	messageHeader                       = 2
	schemaFields                        = 1
	fieldKind, fieldType, fieldChildren = 2, 3, 5
	durationKind, durationUnit          = 18, 0
)

var arrowUnits = []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}

// markDurations gives columns the units that Arrow's schema has for them. A tool that has changed the columns may have
// kept the old schema, which is then passed over, as Arrow's own reader does.
func markDurations(columns []*schema.Column, units []time.Duration) {
	for i := 0; i < len(columns) && len(units) == len(columns); i++ {
		if own := columns[i]; units[i] > 0 && own.Kind == schema.Signed && own.Physical == thrift.Int64 {
			own.Kind, own.Unit = schema.Duration, units[i]
		}
	}
}

// leafUnits has an entry for each field without children, which is 0 unless that is a duration. It is nil if the schema
// is absent or damaged, or has more than so many fields.
func leafUnits(encoded string, maxFields int) (units []time.Duration) {
	defer func() {
		if recover() != nil { // the library does not check offsets
			units = nil
		}
	}()
	message, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(message) == 0 {
		return nil
	}
	if flatbuffers.GetInt32(message) == -1 { // writers since Arrow 0.15 put this before the length
		message = message[4:]
	}
	message = message[4:]
	root := arrowTable{flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}}
	pending := root.table(messageHeader).appendReversed(nil, schemaFields)
	for ; len(pending) > 0; maxFields-- {
		if len(pending) > maxFields {
			return nil
		}
		last := len(pending) - 1
		field := pending[last]
		pending = field.appendReversed(pending[:last], fieldChildren)
		switch {
		case len(pending) > last:
		case field.GetUint8Slot(slotOf(fieldKind), 0) == durationKind:
			units = append(units, arrowUnits[field.table(fieldType).GetInt16Slot(slotOf(durationUnit), 1)])
		default:
			units = append(units, 0)
		}
	}
	return units
}

type arrowTable struct{ flatbuffers.Table }

func slotOf(place int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*place) }

func (t *arrowTable) table(place int) *arrowTable {
	inner := &arrowTable{}
	t.Union(&inner.Table, flatbuffers.UOffsetT(t.Offset(slotOf(place))))
	return inner
}

// appendReversed adds the tables of a vector, so that the first is on top of a stack.
func (t *arrowTable) appendReversed(stack []arrowTable, place int) []arrowTable {
	vector := flatbuffers.UOffsetT(t.Offset(slotOf(place)))
	if vector == 0 {
		return stack
	}
	for i := t.VectorLen(vector) - 1; i >= 0; i-- {
		at := t.Indirect(t.Vector(vector) + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT))
		stack = append(stack, arrowTable{flatbuffers.Table{Bytes: t.Bytes, Pos: at}})
	}
	return stack
}
