package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

// formulaStart also looks after a semicolon, where spreadsheets of many countries begin a new cell,
// and knows the full-width signs that East Asian ones accept.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ\p{Cf}"]*[-=+@－＝＋＠])`)

// CSV has every column, with bare numbers. Text has its control characters spelled out, and an
// apostrophe before whatever a spreadsheet would run.
func (t Table) CSV() []byte {
	records := make([][]string, 1+len(t.Rows))
	for _, column := range t.Columns {
		records[0] = append(records[0], inert(column.Title))
	}
	for i, row := range t.Rows {
		for _, cell := range row {
			field := cell.number
			if field == "" {
				field = inert(cell.shown)
			}
			records[1+i] = append(records[1+i], field)
		}
	}
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(records) // a Buffer never fails
	return text.Bytes()
}

func inert(text string) string { return formulaStart.ReplaceAllString(escape.Controls(text), "$1'$2") }

// JSON is the fields of data, which must be an object, after "format" and "version".
func JSON(format string, version int, data any) ([]byte, error) {
	fields, err := json.Marshal(data)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", format, err)
	}
	object := fmt.Appendf(nil, `{"format":%q,"version":%d`, format, version)
	if string(fields) != "{}" {
		object = append(object, ',')
	}
	var text bytes.Buffer
	if err := json.Indent(&text, append(object, fields[1:]...), "", "  "); err != nil || fields[0] != '{' {
		return nil, fmt.Errorf("encoding %s: %T is not an object", format, data)
	}
	return append(text.Bytes(), '\n'), nil
}
