package scan_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/tfrecord"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// jumble joins a random number of parts, which is now and then large.
func jumble(random *rand.Rand, parts ...string) string {
	var text strings.Builder
	for range random.IntN(pick(random, 2, 4, 4, 4, 8, 8, 8, 200)) {
		text.WriteString(pick(random, parts...))
	}
	return text.String()
}

func lineEnd(random *rand.Rand) string {
	return pick(random, "\n", "\n", "\r\n", "\r", "\n\n", "\r\n\r\n")
}

func quoted(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }

func record(payload string) string { return string(tfrecord.Append(nil, []byte(payload))) }

// A kind is a way to write a file.
type kind struct {
	name, header string
	options      scan.Options
	features     []batch.Feature
	// isPlain says that no row holds what looks like the start of another.
	isPlain bool
	// row and bad each write one row, with its line end.
	row, bad func(id int, random *rand.Rand) string
}

func twoColumns(dtype batch.DType) []batch.Feature {
	return []batch.Feature{
		{Name: "a", DType: dtype, Columns: []batch.Source{{Index: 0}}},
		{Name: "b", DType: dtype, Columns: []batch.Source{{Index: 1}}},
	}
}

func textKind(name, header string, options detect.Options, row func(int, *rand.Rand) string) kind {
	options.Header = new(header != "")
	if options.Delimiters == nil {
		options.Delimiters = []string{","}
	}
	return kind{
		name: name, header: header, options: scan.Options{Options: options}, row: row,
		features: twoColumns(batch.String),
		bad: func(_ int, random *rand.Rand) string {
			return pick(random, "one\n", "1,2,3\n", "\"a\nb\"\n", "1,\"open\n", "one\"\n", "1,\"a\"b\n")
		},
	}
}

func recordKind(name string, payload func(int, *rand.Rand) string) kind {
	row := func(id int, random *rand.Rand) string { return record(payload(id, random)) }
	return kind{
		name: name, options: scan.Options{Format: scan.RawTFRecord}, row: row,
		features: []batch.Feature{{Name: scan.RawFeature, DType: batch.String}},
		bad: func(id int, random *rand.Rand) string {
			damaged := []byte(row(id, random))
			damaged[pick(random, 0, 7, 9, 12)] ^= 0x40
			return string(damaged)
		},
	}
}

func (k kind) plain() kind {
	k.isPlain = true
	return k
}

func (k kind) numeric() kind {
	k.features = twoColumns(batch.Int64)
	return k
}

func numbers(id int, random *rand.Rand) string {
	return fmt.Sprint(id, ",", random.IntN(1e9), lineEnd(random))
}

func quotedLines(parts ...string) func(int, *rand.Rand) string {
	return func(id int, random *rand.Rand) string {
		if random.IntN(3) == 0 {
			return fmt.Sprint(quoted(jumble(random, parts...)), ",", id, lineEnd(random))
		}
		return fmt.Sprint(id, ",", quoted(jumble(random, parts...)), lineEnd(random))
	}
}

var kinds = []kind{
	textKind("numbers", "", detect.Options{}, numbers).numeric().plain(),
	textKind("a byte order mark", "\ufeffa,b\r\n", detect.Options{}, numbers).plain(),
	textKind("a title", "The title\n\na,b\n", detect.Options{}, numbers).numeric().plain(),
	textKind("skipped lines", "1,\"2\n3,4\na,b\n", detect.Options{SkipRows: new(2)}, numbers).plain(),
	textKind("blank rows", "a,b\n", detect.Options{BlankRows: "skip"}, func(id int, random *rand.Rand) string {
		return pick(random, "", "", ",\n", " \r\n", "\"\",\"\"\n") + quotedLines("x", "\n,\n")(id+1, random)
	}),
	textKind("no quotes", "a,b\n", detect.Options{Quote: new("")}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, ",", jumble(random, "word", `"`), lineEnd(random))
	}).plain(),
	textKind("quotes", "a,b\n", detect.Options{}, quotedLines("word", ",", `"`)).plain(),
	textKind("prose", "a,b\n", detect.Options{}, quotedLines("word ", "word, ", `"`, "\n", "\r\n")),
	textKind("rows in cells", "\"a\na\",b\n", detect.Options{}, quotedLines("\n1,2", "\n1,2\n", "\r\n3,\"x\"\r\n")),
	textKind("only marks in cells", "a,b\n", detect.Options{}, quotedLines("\n", ",", "\n,", ",\n", `"`)),
	// Read the wrong way round, these rows stay well formed, and never fall into step with the right reading.
	textKind("mirrored quotes", "a,b\n", detect.Options{}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, ",", quoted("\n"+jumble(random, "1,2\n")+"3,"), "\n")
	}),
	textKind("stray quotes", "a,b\n", detect.Options{}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, ",", pick(random, `5"`, "x", "x", quoted(jumble(random, "\n", "1,2", ","))), "\n")
	}),
	textKind("comments", "a,b\n", detect.Options{Comment: "#"}, func(id int, random *rand.Rand) string {
		return pick(random, "", "", "# a 5\"\n", "#,\"\n", "#\"\n") + quotedLines("x", "\n#", "\n1,2")(id, random)
	}),
	textKind("spark", "a,b\n", detect.Options{Dialect: detect.Spark}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, `,"x`, jumble(random, "word", `\"`, "\n", ",", "\n1,2\n"), "x\"\n")
	}),
	textKind("hive", "", detect.Options{Dialect: detect.Hive, Delimiters: []string{"\x01"}},
		func(id int, random *rand.Rand) string {
			return fmt.Sprint(id, "\x01", jumble(random, "word", `"`, ","), "\n")
		}).plain(),
	textKind("escapes", "a,b\n", detect.Options{Escape: `\`}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, ",x", jumble(random, "word", "\\\n", `\,`, `\"`, `\\`), lineEnd(random))
	}),
	textKind("spaces", "a b\n", detect.Options{Delimiters: []string{`\s+`}}, func(id int, random *rand.Rand) string {
		return fmt.Sprint(jumble(random, " ", "\t"), id, "  7", lineEnd(random))
	}).plain(),
	textKind("a long delimiter", "a::b\n", detect.Options{Delimiters: []string{"::"}, Quote: new(`"`)},
		func(id int, random *rand.Rand) string {
			return fmt.Sprint(id, "::", quoted(jumble(random, "x", "\n", "::")), lineEnd(random))
		}),
	recordKind("records", func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, jumble(random, "word", "\x00\x00\x00\x00"))
	}).plain(),
	recordKind("empty and long records", func(id int, random *rand.Rand) string {
		return pick(random, "", "", fmt.Sprint(id), fmt.Sprint(id, jumble(random, strings.Repeat("\x00long", 9))))
	}).plain(),
	recordKind("records in records", func(id int, random *rand.Rand) string {
		return fmt.Sprint(id, jumble(random, record("x"), record(record(""))), pick(random, "", "", "tail"))
	}),
	recordKind("files in records", func(_ int, random *rand.Rand) string {
		return strings.Repeat(record("x"), random.IntN(40))
	}),
	recordKind("headers in records", func(id int, random *rand.Rand) string {
		// A header alone claims the bytes after it, and so may reach to the start of a true record.
		return fmt.Sprint(id, record(strings.Repeat("x", random.IntN(60)))[:tfrecord.HeaderSize])
	}),
}

// write returns a file's content. Unless it is damaged, it has so many rows.
func (k kind) write(random *rand.Rand, rows int, isDamaged bool) string {
	var content strings.Builder
	content.WriteString(k.header)
	for id := range rows {
		if isDamaged && id > 3 && random.IntN(15) == 0 {
			content.WriteString(k.bad(id, random))
		}
		content.WriteString(k.row(id, random))
	}
	switch text := content.String(); {
	case isDamaged && random.IntN(3) == 0:
		return text[:len(text)-random.IntN(4)]
	case k.options.Format == "" && k.options.Escape == "" && random.IntN(2) == 0:
		return strings.TrimRight(text, "\r\n")
	default:
		return text
	}
}

func (k kind) config() scan.Config {
	return scan.Config{Features: k.features, Options: k.options, BlockBytes: scan.DefaultBlockBytes}
}

// store writes a file, and returns its listed unit.
func store(t testing.TB, folder, content string) unit.Unit {
	t.Helper()
	path := filepath.Join(folder, "data")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	info, err := files.Stat(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	return unit.Listed(info)
}

var files = local.NewStore()

func newReader(config scan.Config, file unit.Unit) *scan.Reader {
	config.Inputs = [][]string{{file.Path}}
	return scan.NewReader(files, config, notice.Silent(), nil)
}

// newPeer returns a reader that shares a board with others.
func newPeer(config scan.Config, file unit.Unit, board *boundary.Board) *scan.Reader {
	reader := newReader(config, file)
	reader.SharePrescans(board.Answer, "", true)
	return reader
}

// newBoard makes even a small file many segments.
func newBoard(file unit.Unit, random *rand.Rand) *boundary.Board {
	return &boundary.Board{SegmentBytes: 1 + file.Size/pick[int64](random, 1, 3, 20, 100)}
}

// A reading is what a cursor has given.
type reading struct {
	rows []string
	bad  int
	err  error
}

func read(t testing.TB, cursor *scan.Cursor, from unit.Unit) (got reading) {
	got.err = cursor.Open(t.Context(), from)
	for got.err == nil {
		var next *scan.Block
		next, got.err = cursor.Next(t.Context())
		if next == nil {
			break
		}
		for _, span := range next.Spans {
			got.rows = append(got.rows, string(next.Record(span)))
		}
		got.bad += next.Bad.Count
		next.Recycle()
	}
	return got
}

func readAlone(t testing.TB, config scan.Config, from unit.Unit) reading {
	cursor := newReader(config, from).NewCursor()
	defer cursor.Close()
	return read(t, cursor, from)
}
