package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

// formulaStart matches what a spreadsheet would take for a formula. That may also follow a semicolon, where
// spreadsheets of many countries begin a new cell, and may have the full-width signs that East Asian ones accept.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ\p{Cf}"]*[-=+@－＝＋＠])`)

// CSV returns the table with every column, and with bare numbers. Text has its control characters spelled out, and an
// apostrophe before whatever a spreadsheet would run.
func (t Table) CSV() []byte {
	records := make([][]string, 1+len(t.Rows))
	for _, column := range t.Columns {
		records[0] = append(records[0], escapeFormulas(column.Title))
	}
	for i, row := range t.Rows {
		for _, cell := range row {
			field := cell.number
			if field == "" {
				field = escapeFormulas(cell.shown)
			}
			records[1+i] = append(records[1+i], field)
		}
	}
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(records) // a Buffer never fails
	return text.Bytes()
}

func escapeFormulas(text string) string {
	return formulaStart.ReplaceAllString(escape.Controls(text), "$1'$2")
}

// JSON encodes data, which must be an object, with the fields "format" and "version" before its own.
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
