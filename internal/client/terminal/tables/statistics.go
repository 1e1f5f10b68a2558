package tables

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/summary"
)

// ShownTokens is how many of a vocabulary's tokens Statistics shows.
const ShownTokens = 3

// Statistics returns a table with a row for each feature, and for each element of one with a short shape.
func Statistics(answer summary.Answer) string {
	const shownElements = 16
	text := "Rows: " + humanize.Comma(int64(answer.Rows))
	if answer.BadRows > 0 {
		text += ", without " + humanize.Comma(int64(answer.BadRows)) + " that are bad"
	}
	rows := [][]string{
		{"FEATURE", "DTYPE", "COUNT", "MISSING", "MIN", "MAX", "MEAN", "STD DEV", "DISTINCT", "MOST FREQUENT"},
	}
	var hasTooMany, hasLongShape bool
	for _, feature := range answer.Features {
		numbers, distinct := make([]string, 4), ""
		if len(feature.Mean) == 1 {
			numbers = describeElement(feature, 0)
		}
		if feature.Distinct != nil {
			distinct = humanize.Comma(*feature.Distinct)
		} else if feature.HasTooMany {
			distinct, hasTooMany = "many", true
		}
		row := []string{
			strings.ToValidUTF8(feature.Name, "\uFFFD"), describeDType(feature),
			humanize.Comma(feature.Count), humanize.Comma(feature.Missing),
		}
		rows = append(rows, append(append(row, numbers...), distinct, describeTokens(feature)))
		hasLongShape = hasLongShape || len(feature.Mean) > shownElements
		for element := 0; len(feature.Mean) > 1 && element < min(len(feature.Mean), shownElements); element++ {
			row = []string{fmt.Sprintf("  [%d]", element), "", "", ""}
			rows = append(rows, append(append(row, describeElement(feature, element)...), "", ""))
		}
	}
	text += "\n"
	if len(answer.Features) > 0 {
		text += "\n" + align(rows)
	}
	if hasLongShape {
		text += fmt.Sprintf("\nOnly the first %d elements of a shape are shown. --json has all.\n", shownElements)
	}
	if hasTooMany {
		text += "\n\"many\" is over a million distinct values, or over 64 MiB of them. --max-tokens counts those too.\n"
	}
	return text
}

func describeDType(feature summary.Statistics) string {
	if len(feature.Shape) == 0 {
		return feature.DType.String()
	}
	return fmt.Sprint(feature.DType.String(), feature.Shape)
}

// describeElement returns the least and the greatest value, the mean and the standard deviation.
func describeElement(of summary.Statistics, element int) []string {
	cells := []string{of.Min[element], of.Max[element], of.Mean[element], of.Variance[element]}
	for i, cell := range cells {
		if cell == "" || i < 2 && !of.DType.IsFloat() {
			continue
		}
		number, _ := strconv.ParseFloat(cell, 64) // it was formatted by strconv
		if i == len(cells)-1 {
			number = math.Sqrt(number)
		}
		cells[i] = strconv.FormatFloat(number, 'g', 6, 64)
	}
	return cells
}

func describeTokens(of summary.Statistics) string {
	const shownRunes = 20
	var described []string
	for _, token := range of.Vocabulary {
		text := strconv.FormatInt(token.Integer, 10)
		if of.DType == batch.String {
			text = fmt.Sprintf("%.*q", shownRunes, token.Text)
			if text != strconv.Quote(token.Text) {
				text += "…"
			}
		}
		described = append(described, text+" ("+humanize.Comma(token.Count)+")")
	}
	return strings.Join(described, ", ")
}
