package convert

import (
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/tfrecord"
)

type (
	ints   = tfrecord.Int64List
	floats = tfrecord.FloatList
)

func words(text string) tfrecord.BytesList { return tfrecord.BytesList{[]byte(text)} }

func TestATableComesBackWithItsValues(t *testing.T) {
	const table = "count,id,name,score,zip\n" +
		"0,9223372036854775807,\"Zoë, \"\"Z\"\"\nline\",0.1,00123\n" +
		",-2,NA,,99999\n" +
		"1,3,,-Infinity,1\n"
	s := newWorkspace(t, tree{"in.csv": table})
	s.same([]tfrecord.Example{
		{
			"count": ints{0},
			"id":    ints{math.MaxInt64},
			"name":  words("Zoë, \"Z\"\nline"),
			"score": floats{0.1},
			"zip":   words("00123"),
		},
		{"id": ints{-2}, "name": words("NA"), "zip": words("99999")},
		{"count": ints{1}, "id": ints{3}, "name": words(""), "score": floats{float32(math.Inf(-1))}, "zip": words("1")},
	}, examplesIn(joined(s.convert("in.csv records", Options{Format: TFRecord}))))
	s.warned(`"zip" holds numbers, but is read as strings`)
	s.same(tree{"_SUCCESS": "", "part-00000": table}, s.convert("records back", Options{Format: CSV}))
	s.warned()
}

func TestColumnsWithoutNamesKeepTheirOrder(t *testing.T) {
	const table = "5,1,2,3,4,5,6,7,8,9,0.5,x\n6,1,2,3,4,5,6,7,8,9,1.5,y\n"
	s := newWorkspace(t, tree{"in": table})
	s.convert("in records", Options{Format: TFRecord})
	s.same(table, joined(s.convert("records back", Options{Format: CSV})))
}

func TestCellsKeepTheirSpellingFromCSVToCSV(t *testing.T) {
	s := newWorkspace(t, tree{
		"in/a":    "n;x;flag\n1.50;1e400;TRUE\nNA;+7;a,b\n",
		"in/b.gz": gzipped("flag;n;x\nno;2;3\n"),
		"in/c":    "",
		"in/d":    "n;x;flag\n",
	})
	s.same("n,x,flag\n1.50,1e400,TRUE\nNA,+7,\"a,b\"\n2,3,no\n", joined(s.convert("in out", Options{Format: CSV})))
}

func TestTheLastRowCountsForEveryDType(t *testing.T) {
	filler := strings.Repeat("1,2,3,4,"+strings.Repeat("x", 500)+"\n", 1500)
	s := newWorkspace(t, tree{
		"in/test/part": "a,b,c,d,e\n" + filler + "0.5,007,,5,y\n", "in/train/part": "a,b,c,d,e\n1,2,3,4,z\n",
	})
	s.same([]tfrecord.Example{{"a": floats{1}, "b": words("2"), "c": ints{3}, "d": ints{4}, "e": words("z")}},
		examplesIn(s.convert("in out", Options{Format: TFRecord})["train/part-r-00000"]))

	many := strings.Repeat(recordsOf(tfrecord.Example{"a": words(strings.Repeat("x", 500))}), 1500)
	s.put(tree{
		"records": many + recordsOf(tfrecord.Example{"b": ints{7}}),
		"clash":   many + recordsOf(tfrecord.Example{"a": ints{7}}),
	})
	if text := joined(s.convert("records text", Options{Format: CSV})); !strings.HasPrefix(text, "a,b\nxx") ||
		!strings.HasSuffix(text, "xx,\n,7\n") {
		t.Errorf("got %.20q…%q", text, text[len(text)-20:])
	}
	s.refuse("clash text2", Options{Format: CSV}, `feature "a"`)
}

func TestWhatChangesIsWarnedOfOnce(t *testing.T) {
	s := newWorkspace(t, tree{
		"in": "x,y,flag\n0.123456789,0.987654321,true\n16777217,0.5,false\n", "huge": "x\n1e300\n",
	})
	s.convert("in out", Options{Format: TFRecord})
	s.warned("no bools", `0.123456789 in "x" to 0.12345679`)
	kept := s.convert("in kept", Options{Format: TFRecord, Strings: []string{"x", "y", "flag"}})
	s.same(tfrecord.Example{"x": words("16777217"), "y": words("0.5"), "flag": words("false")},
		examplesIn(joined(kept))[1])
	s.warned()
	s.refuse("huge out2", Options{Format: TFRecord}, `line 2: "x" holds 1e+300`)
	s.refuse("in out2", Options{Format: TFRecord, Strings: []string{"z"}}, "no such column")

	s.put(tree{
		"binary": recordsOf(tfrecord.Example{"b": words("\xff"), "v": floats{1, 2}},
			tfrecord.Example{"b": words("\xfe"), "v": floats{3, 4}}),
	})
	s.same("b,v_0,v_1\n\xff,1.0,2.0\n\xfe,3.0,4.0\n", joined(s.convert("binary text", Options{Format: CSV})))
	s.warned("not UTF-8")
}

func TestPartsAreBalancedAndInOrder(t *testing.T) {
	t.Parallel()
	for _, each := range []struct {
		rows, shards int
		compression  string
	}{{9000, 1, "gzip"}, {9001, 7, "zlib"}, {2, 4, "zstd"}, {3, 4, "lz4"}, {1, 2, "snappy"}} {
		var lines []string
		for row := range each.rows {
			lines = append(lines, fmt.Sprintf("%d,%s\n", row, strings.Repeat("x", 1+row%250)))
		}
		s := newWorkspace(t, tree{
			"in/a": "n,text\n" + strings.Join(lines[:each.rows/3], ""),
			"in/b": "n,text\n" + strings.Join(lines[each.rows/3:], ""),
		})
		options := Options{Format: CSV, Shards: each.shards, Compression: must(codec.FindCompression(each.compression))}
		files := s.convert("in out", options)
		s.same(each.shards+1, len(files))
		for part := range each.shards {
			name, rows := fmt.Sprintf("part-%05d%s", part, options.Compression.Suffix), each.rows/each.shards
			if part < each.rows%each.shards {
				rows++
			}
			content, isCompressed, err := codec.Decompress(strings.NewReader(files[name]), name)
			if got := must(io.ReadAll(must(content, err))); !isCompressed ||
				string(got) != "n,text\n"+strings.Join(lines[:rows], "") {
				t.Errorf("%v: %s is wrong", each, name)
			}
			lines = lines[rows:]
		}
		s.same(each.rows, len(examplesIn(joined(s.convert("out records", Options{Format: TFRecord})))))
	}
}

func TestAnyPayloadIsCopied(t *testing.T) {
	first, second := string(tfrecord.Append(nil, []byte("\xff no Example"))), string(tfrecord.Append(nil, nil))
	s := newWorkspace(t, tree{"in/a.gz": gzipped(first + second), "in/b": ""})
	s.same(tree{"_SUCCESS": "", "part-r-00000": first, "part-r-00001": second},
		s.convert("in out", Options{Format: TFRecord, Shards: 2}))
	s.same("record\n\xff no Example\n\"\"\n",
		joined(s.convert("in text", Options{Format: CSV, Reading: scan.Options{Format: scan.RawTFRecord}})))
}

func TestBadRowsAreSkippedOnlyOnRequest(t *testing.T) {
	good := recordsOf(tfrecord.Example{"a": words("good")})
	s := newWorkspace(t, tree{
		"text": "a,b\n1,2\n3\n5,6\n", "records": good + strings.Replace(good, "good", "evil", 1) + good,
	})
	s.refuse("text out", Options{Format: TFRecord}, "text, line 3: the row has 1 cells")
	s.refuse("records out", Options{Format: TFRecord}, "records, byte 33: the record's checksum")
	lenient := scan.Options{MaxBadRows: 1}
	s.same("a,b\n1,2\na,b\n5,6\n", joined(s.convert("text out", Options{Format: CSV, Shards: 2, Reading: lenient})))
	s.warned("skipped a bad row")
	s.same(good+good, joined(s.convert("records copy", Options{Format: TFRecord, Reading: lenient})))
	s.same("a\ngood\ngood\n", joined(s.convert("records table", Options{Format: CSV, Reading: lenient})))
}

func TestTablesThatDoNotFitAreRefused(t *testing.T) {
	s := newWorkspace(t, tree{
		"ab": "a,b\n1,2\n", "ac": "a,c\n1,2\n", "abc": "a,b,c\n1,2,3\n", "empty": "", "images": arrayOf("a", 1, 1),
		"ragged": recordsOf(tfrecord.Example{"a": ints{1}}, tfrecord.Example{"a": ints{1, 2}}),
	})
	for sources, want := range map[string]string{
		"ab ac": `column 1 ("c")`, "ab abc": "3 columns and the first 2", "ab ragged": "one is text",
		"ab images": "is an IDX file, but",
		"ragged":    "variable length", "empty": "no rows", "missing": "no such file",
	} {
		s.refuse(sources+" out", Options{Format: CSV}, want)
	}
	s.refuse("ragged out", Options{Format: CSV2}, `must have "label"`)
}
