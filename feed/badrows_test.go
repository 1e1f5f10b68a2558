package feed

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/tfrecord"
)

// headerOf is a record's header with a valid checksum.
func headerOf(length uint64) string {
	header := binary.LittleEndian.AppendUint64(nil, length)
	sum := crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli))
	return string(binary.LittleEndian.AppendUint32(header, bits.RotateLeft32(sum, -15)+0xa282ead8))
}

func TestDamageIsAnErrorOrSkippedAndCounted(t *testing.T) {
	t.Parallel()
	record, lines := string(tfrecord.Append(nil, []byte("payload"))), "id,text\n1,a\n2,b\n"
	zipped := string(compress("gzip", []byte(lines+"3,c\n4,d\n5,e\n")))
	for _, test := range []struct {
		content, cause string
		// rows is -1 where the damage cannot be skipped.
		rows, bad int
	}{
		{lines + "3\n4,d\n", "line 4: the row has 1 cells", 3, 1},
		{lines + "3,\"c\n4,d\n5,e\n", "line 4: a quote opens here", 2, 3},
		{lines + "3,\"c\n4,\"d\"\n5,e\n", "line 4: text follows a closing quote", 3, 2},
		{zipped[:len(zipped)-4], "line 7: the compressed data is cut short", 5, 1},
		{zipped[:len(zipped)-8] + "damaged!", "the compressed data is damaged", -1, 0},
		{record + record[:20], "byte 23: the record is cut short", 1, 1},
		{record + record[:5], "byte 23: the record is cut short", 1, 1},
		{record + "\xff" + record[1:] + record, "byte 23: the record's length is damaged", 2, 1},
		{"\xff" + record[1:] + record, "byte 0: the record's length is damaged", 1, 1},
		{record + headerOf(1<<60) + record[12:] + record, "byte 23: the record has 1152921504606846992 bytes", 2, 1},
		{record + strings.Repeat("\x00", 30) + record, "byte 23: the record's length is damaged", -1, 0},
	} {
		request := writeParts(t)
		if strings.Contains(test.content, record) {
			request.Format, request.Features = scan.RawTFRecord, rawFeatures
		}
		writeFile(t, request.Inputs[0][0], "part", []byte(test.content))
		services := startServices(t, 1)
		if _, err := iterate(services[0], request); !strings.HasPrefix(fmt.Sprint(err), "data error") ||
			!strings.Contains(err.Error(), test.cause) {
			t.Errorf("%q: got %v, want %s", test.content, err, test.cause)
		}
		request.MaxBadRows, request.Object, request.Shard = 5, "tolerant", false
		batches, err := iterate(services[0], request)
		if rows, bad := len(realValues(batches)),
			totalsOf(services, request).BadRows; (err != nil) != (test.rows < 0) ||
			err == nil && (rows != test.rows || int(bad) != test.bad) {
			t.Errorf("%q: got %d rows, %d bad ones and %v", test.content, rows, bad, err)
		}
	}
}

func TestWorkersShareOneBudgetOfBadRows(t *testing.T) {
	t.Parallel()
	request, services := writeParts(t), startServices(t, 2)
	writeFile(t, request.Inputs[0][0], "part",
		[]byte("id,text\n"+strings.Repeat("1,a\n", 99)+strings.Repeat("x,a\n", 10)))
	request.Tail, request.MaxBadRows = core.Pad, 9
	failures := make(chan error)
	for _, service := range services {
		go func() {
			_, err := iterate(service, request)
			failures <- err
		}()
	}
	if got := fmt.Sprint(<-failures, <-failures); !strings.Contains(got, "more bad rows than max_bad_rows=9") {
		t.Errorf("got %s", got)
	}
}
