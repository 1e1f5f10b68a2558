package summary

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// WriteJSON writes an object with each feature's statistics under its name, as Python has them. Values are spelt as in
// [batch.AppendJSON], which is safe for a terminal.
func (a Answer) WriteJSON(to io.Writer) error {
	out := bufio.NewWriter(to)
	put := func(text string) { _, _ = out.WriteString(text) } // Flush returns the error
	put("{")
	writeEach(put, len(a.Features), func(i int) { a.Features[i].writeJSON(put) })
	put("}\n")
	return out.Flush()
}

func (s *Statistics) writeJSON(put func(string)) {
	put(fmt.Sprintf(`%s: {"dtype": %q, "count": %d, "missing": %d`, quoted(s.Name), s.DType, s.Count, s.Missing))
	for _, field := range []struct {
		key     string
		numbers []string
		isFloat bool
	}{
		{"min", s.Min, s.DType.IsFloat()}, {"max", s.Max, s.DType.IsFloat()},
		{"mean", s.Mean, true}, {"variance", s.Variance, true},
	} {
		put(`, "` + field.key + `": `)
		writeNested(put, field.numbers, s.Shape, field.isFloat)
	}
	if s.Distinct == nil {
		put(`, "distinct": null, "vocabulary": null, "token_counts": null}`)
		return
	}
	put(fmt.Sprintf(`, "distinct": %d, "vocabulary": [`, *s.Distinct))
	writeEach(put, len(s.Vocabulary), func(i int) {
		switch token := s.Vocabulary[i]; {
		case s.DType != batch.String:
			put(strconv.FormatInt(token.Integer, 10))
		case utf8.ValidString(token.Text):
			put(quoted(token.Text))
		default:
			put(`{"base64": "` + base64.StdEncoding.EncodeToString([]byte(token.Text)) + `"}`)
		}
	})
	put(`], "token_counts": [`)
	writeEach(put, len(s.Vocabulary), func(i int) { put(strconv.FormatInt(s.Vocabulary[i].Count, 10)) })
	put("]}")
}

func quoted(text string) string { return string(batch.AppendJSONString(nil, []byte(text))) }

func writeEach(put func(string), count int, write func(i int)) {
	for i := range count {
		if i > 0 {
			put(", ")
		}
		write(i)
	}
}

func writeNested(put func(string), numbers []string, shape []int, isFloat bool) {
	switch {
	case len(numbers) > 0 && len(shape) > 0:
		size := len(numbers) / shape[0]
		put("[")
		writeEach(put, shape[0], func(i int) { writeNested(put, numbers[i*size:][:size], shape[1:], isFloat) })
		put("]")
	case len(numbers) == 0 || numbers[0] == "" || numbers[0] == "NaN":
		put("null")
	case strings.HasSuffix(numbers[0], "Inf"):
		put(`"` + strings.TrimPrefix(numbers[0], "+") + `inity"`)
	case isFloat && !strings.ContainsAny(numbers[0], ".e"):
		put(numbers[0] + ".0")
	default:
		put(numbers[0])
	}
}
