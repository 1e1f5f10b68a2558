package example

import (
	"bytes"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/tfrecord"
)

// Whichever byte of a header is damaged, skipping loses that record and finds none inside it.
func FuzzSkippingLosesOneRecord(f *testing.F) {
	f.Add([]byte("plain"), uint8(0), uint8(1), true)
	f.Add(slices.Repeat(tfrecord.Append(nil, nil), 3), uint8(9), uint8(0x80), false)
	f.Fuzz(func(t *testing.T, payload []byte, at, flip uint8, isLast bool) {
		if bytes.HasPrefix(payload, tfrecord.Append(nil, nil)[tfrecord.HeaderSize:]) {
			return // it starts with the checksum of an empty payload, so it is two records just as well
		}
		file := tfrecord.Append(nil, payload)
		size := len(file)
		file[at%tfrecord.HeaderSize] ^= max(flip, 1)
		if !isLast {
			file = tfrecord.Append(file, []byte("next"))
		}
		var framer Framer
		if spans, _, err := framer.Frame(file, true, nil); len(spans) > 0 || err == nil {
			t.Fatalf("got %v, %v", spans, err)
		}
		skipped, records := framer.Skip(file, true)
		if skipped != size || records != 1 || framer.Position() != int64(size) {
			t.Errorf("skipped %d records in %d bytes, not one in %d", records, skipped, size)
		}
	})
}
