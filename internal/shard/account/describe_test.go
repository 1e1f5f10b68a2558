package account

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDescribe(t *testing.T) {
	for name, test := range map[string]struct {
		feed        Feed
		all, losses []string
	}{
		"a clean feed": {feed: Feed{Name: "f", Rows: 9, Progress: 1}},
		"one cause each": {
			feed: Feed{
				Name: "f", RepeatedRows: 1, UndeliveredRows: 19000,
				Repeated:    []Cause{{Rows: 1, Text: "worker:1 failed"}},
				Undelivered: []Cause{{Rows: 19000, Text: "worker:0 left its loop early"}},
			},
			all: []string{
				"1 row of f came again, since worker:1 failed",
				"about 19,000 rows of f never came, since worker:0 left its loop early",
			},
		},
		"many causes": {
			feed: Feed{Name: "f", UndeliveredRows: 15, Undelivered: []Cause{
				{1, "a", true}, {2, "b", false}, {3, "c", false}, {4, "d", true}, {5, "e", false},
			}},
			all: []string{
				"about 15 rows of f never came: about 5 since e; about 4 since d; about 3 since c; about 3 for other causes",
			},
			losses: []string{"about 5 rows of f never came: about 4 since d; about 1 since a"},
		},
		"a loss of unknown size, in text that would act on a terminal": {
			feed:   Feed{Name: "\x1b[2J", Undelivered: []Cause{{Text: "a\nb", IsFailure: true}}},
			all:    []string{`some rows of \x1b[2J never came, since a\nb`},
			losses: []string{`some rows of \x1b[2J never came, since a\nb`},
		},
	} {
		feeds := []Feed{test.feed}
		if diff := cmp.Diff(test.all, Describe(feeds)) + cmp.Diff(test.losses, DescribeLosses(feeds)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
