package report

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestNumbersAreShownForPeopleAndBareInCSV(t *testing.T) {
	for _, each := range []struct {
		cell          Cell
		shown, number string
	}{
		{Number(-1234567.891, 2), "-1,234,567.89", "-1234567.89"},
		{Number(-123456, 0), "-123,456", "-123456"},
		{Number(-0.001, 1), "0.0", "0.0"},
		{Number(math.NaN(), 1).Between("<", "x").Shown("text"), "-", ""},
		{Percent(math.Inf(1), 0), "-", ""},
		{Percent(-12.34, 1), "-12.3%", "-12.3"},
		{Seconds(1.26), "1.3s", "1.260"},
		{Seconds(59.7), "1m 00s", "59.700"},
		{Seconds(-7500), "-2h 05m", "-7500.000"},
		{Seconds(7 * 86400), "7d 00h", "604800.000"},
	} {
		if each.cell.String() != each.shown || each.cell.number != each.number {
			t.Errorf("got %q and %q, want %q and %q", each.cell, each.cell.number, each.shown, each.number)
		}
	}
}

func TestTextInCSVIsNoFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "＝1": "'＝1",
		"  =1": "'  =1", "\u00a0\ufeff=1": "'\u00a0\ufeff=1", "\t=1": `\t=1`, "\r=1": `\r=1`, "a\n=1": `a\n=1`,
		"a;=1;\"+2": "a;'=1;'\"+2", `a",=1`: `a",=1`, "a-b=c": "a-b=c",
	} {
		table := Table{Columns: Columns(text, "n"), Rows: [][]Cell{{Text(text), Percent(-1500, 0)}}}
		got, err := csv.NewReader(bytes.NewReader(table.CSV())).ReadAll()
		if diff := cmp.Diff([][]string{{want, "n"}, {want, "-1500"}}, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", text, err, diff)
		}
	}
}

func everywhere(text string) Document {
	tone := Tone(text)
	cell := Badge(text, tone).Marked(Mark{text, text, tone}).Linked(text)
	return Document{text, text, []Section{{Title: text, Subtitle: text, Badge: cell, Anchor: text, Blocks: []Block{
		Heading(text), Paragraph(text), Note{tone, text, text}, List{text}, Lines{text}, Figures{{text, cell, text}},
		Table{Columns: []Column{{Title: text, Help: text}}, Rows: [][]Cell{{cell}, {Text(text)}, {Code(text)}}},
		Bars{Series: []Series{{text, tone}}, Rows: []Bar{{text, []float64{1}, text, tone}}},
	}}}}
}

func TestTextStaysText(t *testing.T) {
	hostile := everywhere("\"'><script>%s\x1b[2J\u202e\r\n")
	markup := regexp.MustCompile(`[<>"']`)
	if diff := cmp.Diff(markup.FindAll(everywhere("x").HTML(), -1), markup.FindAll(hostile.HTML(), -1)); diff != "" {
		t.Errorf("text has changed the page's markup: %s", diff)
	}
	for _, shown := range []string{hostile.Text(), string(hostile.HTML())} {
		if strings.ContainsAny(shown, "\x1b\u202e\r") || !strings.Contains(shown, `%s\x1b[2J\u202e\r\n`) ||
			strings.Contains(shown, "%!") {
			t.Errorf("control characters are not spelled out in:\n%s", shown)
		}
	}
}

func TestThePolicyAllowsThePagesStyleSheet(t *testing.T) {
	page := everywhere("x").HTML()
	hash := sha256.Sum256(regexp.MustCompile(`(?s)<style>(.*)</style>`).FindSubmatch(page)[1])
	want := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
	if !bytes.Contains(page, []byte(want)) {
		t.Errorf("the page lacks %s", want)
	}
}

func TestTerminalLayout(t *testing.T) {
	table := Table{
		Columns: []Column{{Title: "Name"}, {Title: "Hidden", PageOnly: true}, {Title: "Peak use"}},
		Rows: [][]Cell{
			{Text("訓練 a"), Text("no"), Number(1200, 0).Marked(Mark{Sign: "m"})},
			{Text("b"), Text("no"), {}},
			{Text("beyond the limit"), Text("no"), {}},
		},
		TerminalRows: 2,
	}
	bars := Bars{Series: []Series{{Name: "work"}, {Name: "wait"}}, Full: 50, Rows: []Bar{
		{Label: "a", Values: []float64{3, 2}, Text: "5s"}, {Label: "b", Values: []float64{math.NaN(), -1}},
	}}
	got := Document{Title: "Top", Sections: []Section{
		{Title: "Jobs", Badge: Badge("ok", Good), Blocks: []Block{table, List{}, Table{}, bars, Lines{"--conf a=b"}}},
		{Title: "Hidden", PageOnly: true},
	}}.Text()
	want := `Top
===

Jobs [ok]
---------

Name    Peak use
------  --------
訓練 a  1,200[m]
b           -
... and 1 more in the report's files

a    ███░░  5s
b
█ work   ░ wait

  --conf a=b
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestALongWordIsBrokenBetweenWholeCharacters(t *testing.T) {
	const flag, accented = "🇳🇴", "e\u0301"
	got := wrap(flag+flag+accented+accented, 3)
	if diff := cmp.Diff([]string{flag, flag + accented, accented}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLongTextIsWrappedAndNotLost(t *testing.T) {
	long := strings.Repeat("z", 300) + strings.Repeat(" zz", 100)
	text := Document{Sections: []Section{{Blocks: []Block{
		Paragraph(long), List{long}, Note{Text: long},
		Table{Columns: []Column{{Title: "Id"}, {Title: "Name", Wraps: true}}, Rows: [][]Cell{{Text("a"), Text(long)}}},
	}}}}.Text()
	if got := widest(strings.Split(text, "\n")); got != terminalWidth || strings.Count(text, "z") != 4*500 {
		t.Errorf("%d columns:\n%s", got, text)
	}
}

func TestJSONNamesItsFormat(t *testing.T) {
	got, err := JSON("f", 2, map[string]int{"a": 1})
	if want := "{\n  \"format\": \"f\",\n  \"version\": 2,\n  \"a\": 1\n}\n"; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []any{[]int{1}, nil, map[string]float64{"a": math.NaN()}} {
		if _, err := JSON("f", 1, bad); err == nil {
			t.Errorf("%v was encoded", bad)
		}
	}
}

func TestFolder(t *testing.T) {
	store, parent := local.NewStore(), filepath.Join(t.TempDir(), "new")
	at := time.Date(2024, 3, 1, 1, 2, 3, 0, time.FixedZone("", 7200))
	folder := NewFolder("qual", at, []File{{"a.csv", []byte("a")}, {"more/b.json", []byte("b")}})
	if !regexp.MustCompile(`^qual_20240229230203_[0-9a-f]{8}$`).MatchString(folder.Name) ||
		folder.Name == NewFolder("qual", at, nil).Name {
		t.Errorf("its name is %s", folder.Name)
	}
	written, err := folder.Write(t.Context(), store, parent)
	if err != nil || written != filepath.Join(parent, folder.Name) {
		t.Fatal(written, err)
	}
	for _, file := range folder.Files {
		if got, err := os.ReadFile(filepath.Join(written, file.Name)); err != nil || !bytes.Equal(got, file.Content) {
			t.Errorf("%s: %q, %v", file.Name, got, err)
		}
	}
	if _, err := NewFolder("qual", at, []File{{Name: "../out"}}).Write(t.Context(), store, parent); err == nil {
		t.Error("a file was written outside the folder")
	}
}
