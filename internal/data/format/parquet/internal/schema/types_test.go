package schema

import (
	"testing"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

func TestAnAnnotationLeavesNothingOfAnOlderOneThatItContradicts(t *testing.T) {
	for _, older := range []deprecated.ConvertedType{deprecated.Decimal, deprecated.TimeMillis} {
		element := format.SchemaElement{
			Type: thrift.New(format.Int64), ConvertedType: thrift.New(older), Scale: thrift.New[int32](1 << 30),
		}
		element.LogicalType.Value = &format.IntType{BitWidth: 64}
		if got := typeOf(&element); got != (Type{Physical: format.Int64, Kind: Unsigned}) {
			t.Errorf("with %v, the type is %#v", older, got)
		}
	}
}
