package kernel

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestFieldsOfEverySizeAreGathered(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 1000 {
		fields, size := make([]Field, 1+random.IntN(3)), 0
		for i := range fields {
			fields[i] = Field{Offset: size + random.IntN(3), Size: 1 + random.IntN(90), IsWidened: random.IntN(2) == 0}
			if fields[i].IsWidened {
				fields[i].Size *= 4
			}
			size = fields[i].Offset + fields[i].Size
		}
		memory := inputs()[len(inputs())-8*size-Padding:]
		for i := range memory {
			memory[i] = byte(random.Uint32())
		}
		records, want := make([]unsafe.Pointer, 1+random.IntN(70)), make([][]byte, len(fields))
		for row := range records {
			record := memory[random.IntN(8)*size:]
			records[row] = unsafe.Pointer(&record[0])
			for i, field := range fields {
				want[i] = appendField(want[i], record[field.Offset:][:field.Size], field.IsWidened)
			}
		}
		for v := range best + 1 {
			for i := range fields {
				fields[i].Out = make([]byte, len(want[i]), len(want[i])+Padding)
			}
			fields[0].Out = roomFor[byte](len(want[0]), Padding)
			v.gatherFields(records, fields)
			for i := range fields {
				if !bytes.Equal(fields[i].Out, want[i]) {
					t.Fatalf("variant %d: field %d of %d bytes differs", v, i, fields[i].Size)
				}
			}
		}
	}
}

func appendField(out, field []byte, isWidened bool) []byte {
	if !isWidened {
		return append(out, field...)
	}
	for ; len(field) > 0; field = field[4:] {
		out = binary.LittleEndian.AppendUint64(out, uint64(int32(binary.LittleEndian.Uint32(field))))
	}
	return out
}
