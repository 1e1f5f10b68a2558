package account

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/text/escape"
)

// maxCauses keeps a line readable when many tasks have each had a part in it.
const maxCauses = 3

// Describe returns a line for each feed whose rows came again, and one for each whose rows never came. The lines are
// safe to print on a terminal.
func Describe(feeds []Feed) (lines []string) {
	for _, feed := range feeds {
		if feed.RepeatedRows > 0 {
			lines = append(lines, repeated.describe(feed.Name, feed.RepeatedRows, feed.Repeated))
		}
		if feed.UndeliveredRows > 0 || len(feed.failures()) > 0 {
			lines = append(lines, undelivered.describe(feed.Name, feed.UndeliveredRows, feed.Undelivered))
		}
	}
	return lines
}

// DescribeLosses is like [Describe], but only for the rows that a failure has kept from every worker.
func DescribeLosses(feeds []Feed) (lines []string) {
	for _, feed := range feeds {
		if failures := feed.failures(); len(failures) > 0 {
			lines = append(lines, undelivered.describe(feed.Name, sumRows(failures), failures))
		}
	}
	return lines
}

// Blame returns the same accounts, but with one cause for all the rows that failures have kept from the workers.
func Blame(feeds []Feed, text string) (blamed []Feed) {
	for _, feed := range feeds {
		if failures := feed.failures(); len(failures) > 0 {
			others := slices.DeleteFunc(slices.Clone(feed.Undelivered), func(c Cause) bool { return c.IsFailure })
			feed.Undelivered = slices.Insert(others, 0, Cause{Rows: sumRows(failures), Text: text, IsFailure: true})
		}
		blamed = append(blamed, feed)
	}
	return blamed
}

func (f *Feed) failures() []Cause {
	return slices.DeleteFunc(slices.Clone(f.Undelivered), func(cause Cause) bool { return !cause.IsFailure })
}

func sumRows(causes []Cause) (sum int64) {
	for _, cause := range causes {
		sum += cause.Rows
	}
	return sum
}

// A wording has the words for what happened to some rows. Its hedge goes before each number.
type wording struct{ verb, hedge string }

var (
	repeated    = wording{verb: "came again"}
	undelivered = wording{verb: "never came", hedge: "about "}
)

func (w wording) describe(name string, rows int64, causes []Cause) string {
	noun := " rows of "
	if rows == 1 {
		noun = " row of "
	}
	line := w.number(rows) + noun + name + " " + w.verb
	if len(causes) == 1 {
		line += ", since " + causes[0].Text
	} else if len(causes) > 1 {
		line += ": " + w.listCauses(causes)
	}
	return escape.Controls(line)
}

// listCauses names the causes of the most rows first.
func (w wording) listCauses(causes []Cause) string {
	causes = slices.SortedStableFunc(slices.Values(causes), func(a, b Cause) int { return cmp.Compare(b.Rows, a.Rows) })
	var clauses []string
	for i, cause := range causes {
		if i == maxCauses && i < len(causes)-1 {
			clauses = append(clauses, w.number(sumRows(causes[i:]))+" for other causes")
			break
		}
		clauses = append(clauses, w.number(cause.Rows)+" since "+cause.Text)
	}
	return strings.Join(clauses, "; ")
}

// number allows for an estimate of zero, which only means that nothing is known of the rows' size.
func (w wording) number(rows int64) string {
	if rows <= 0 {
		return "some"
	}
	return w.hedge + humanize.Comma(rows)
}
