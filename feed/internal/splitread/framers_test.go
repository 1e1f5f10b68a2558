package splitread_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestManyThreadsFrameTheRangesOfOneFileSideBySide(t *testing.T) {
	const ranges, rangeBytes, rowBytes = 12, 4 << 20, 512
	text, zeros := make([]byte, 0, ranges*rangeBytes), strings.Repeat("0", rowBytes-8)
	for id := range ranges * rangeBytes / rowBytes {
		text = fmt.Appendf(text, "%s%07d\n", zeros, id)
	}
	path := writeFile(t, t.TempDir()+"/ids.csv", text)
	var lane []unit.Unit
	for from := int64(0); from < int64(len(text)); from += rangeBytes {
		bounds := unit.Range{From: from, To: from + rangeBytes}
		lane = append(lane, unit.Unit{Path: path, Size: int64(len(text)), Range: bounds})
	}
	// So many ranges' bytes have been read while the stream is in its third.
	for threads, want := range map[int]int64{2: 2, 6: 4, 12: 6, 64: 6} {
		synctest.Test(t, func(t *testing.T) {
			config := scan.Config{
				Inputs: [][]string{{path}}, BlockBytes: scan.DefaultBlockBytes, Threads: threads,
				Features: []batch.Feature{{Name: "id", DType: batch.Int64, Columns: []batch.Source{{Index: 0}}}},
			}
			config.Quote = new("") // or else a range could be entered only once a boundary was known
			reader := scan.NewReader(local.NewStore(), config, notice.Silent(), nil)
			stream := splitread.Open(t.Context(), reader, splitread.Only(plan.Split{Lanes: [][]unit.Unit{lane}}), 0)
			defer stream.Close()
			// Only a reader that has come from the start of the file knows its lines.
			rows, read, isEntered := 0, int64(0), false
			for next := must(stream.Next()); next.Lease != nil; next = must(stream.Next()) {
				for _, row := range next.Rows {
					got := row.Block().Record(row.Span())
					if string(got) != string(text[rows*rowBytes:][:rowBytes-1]) {
						t.Fatalf("%d threads: row %d is %s", threads, rows, got)
					}
					rows++
					isEntered = !row.Block().File.CountsLines
				}
				if read == 0 && rows*rowBytes > 2*rangeBytes {
					synctest.Wait()
					read = int64(reader.Counters.Totals(0).StoredBytes) / rangeBytes
				}
			}
			if rows*rowBytes != len(text) || read != want || isEntered != (threads > 2) {
				t.Errorf("%d threads: %d rows, %d ranges read, the last entered: %t", threads, rows, read, isEntered)
			}
		})
	}
}
