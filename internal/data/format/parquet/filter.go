package parquet

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// A rowFilter is a filter that has been bound to a file's columns. Its zero value keeps every row.
type rowFilter struct {
	alternatives [][]condition
	columns      []*schema.Column
}

type condition struct {
	column    *schema.Column
	operator  filter.Operator
	keepsNull bool
	// literals are in rising order.
	literals []literal
	// needsOldTimes says that the answer may depend on times that the file does not tell exactly.
	needsOldTimes bool
}

// setFilter binds a filter, and prunes the row groups in which it can keep no row.
func (t *table) setFilter(given filter.Filter, features []batch.Feature, footer *meta.Footer) error {
	if len(given) == 0 || t.rows == 0 {
		return nil
	}
	for _, alternative := range given {
		var all []condition
		for _, each := range alternative {
			bound, err := t.bindCondition(each, features)
			if err != nil {
				return fmt.Errorf("filters: %w", err)
			}
			all, t.filter.columns = append(all, bound), append(t.filter.columns, bound.column)
		}
		t.filter.alternatives = append(t.filter.alternatives, all)
	}
	for i := range t.groups {
		group := &t.groups[i]
		cannotHold := func(each condition) bool { return !each.mayHold(footer, group) }
		group.isPruned = !slices.ContainsFunc(t.filter.alternatives, func(all []condition) bool {
			return !slices.ContainsFunc(all, cannotHold)
		})
	}
	return nil
}

func (t *table) bindCondition(given filter.Condition, features []batch.Feature) (condition, error) {
	bound := condition{column: absent, operator: given.Operator, keepsNull: given.KeepsNull()}
	found, err := t.find(given.Column)
	if _, isMissing := errors.AsType[*missingError](err); isMissing {
		// A misspelt name would silently drop every row, so the user must have said that files may lack the column.
		if !allowsAbsent(features, given.Column) {
			return bound, fmt.Errorf("%w; if only some files have it, also read it as a feature with a default", err)
		}
		return bound, nil
	}
	if err != nil {
		return bound, err
	}
	if found.column == nil || len(found.column.Lists) > 0 || !found.column.IsReadable() {
		return bound, fmt.Errorf("column %q does not hold single values that can be compared", found.name)
	}
	bound.column = found.column
	if bound.column.Kind != schema.Null {
		bound.literals, err = literalsOf(given, bound.column.Type, t.calendar)
	}
	if err != nil {
		return bound, fmt.Errorf("column %q %w", found.name, err)
	}
	if t.calendar.isUnknownBefore1900(bound.column.Type) {
		bound.needsOldTimes = slices.ContainsFunc(given.Values, func(value filter.Value) bool {
			return isNear1900OrBefore(value, bound.column.Type)
		})
	}
	return bound, nil
}

func allowsAbsent(features []batch.Feature, name string) bool {
	return slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return mayBeAbsent(&feature) && slices.ContainsFunc(sourcesOf(&feature), func(source batch.Source) bool {
			return strings.EqualFold(source.Name, name)
		})
	})
}

func (c *condition) isNegated() bool {
	return c.operator == filter.NotEqual || c.operator == filter.NotIn
}

// holds takes a value as a plain page has it.
func (c *condition) holds(value []byte) bool {
	if isNaN(value, c.column.Type) || len(c.literals) == 0 {
		return c.isNegated()
	}
	return c.operator.Holds(c.nearest(value)(value))
}

// nearest returns the first literal that is not below a value, or else the last.
func (c *condition) nearest(value []byte) literal {
	return c.literals[sort.Search(len(c.literals)-1, func(i int) bool { return c.literals[i](value) <= 0 })]
}

// mayHold is false if a row group's statistics show that none of its rows meets the condition.
func (c *condition) mayHold(footer *meta.Footer, group *rowGroup) bool {
	if c.column.Kind == schema.Null {
		return c.keepsNull
	}
	known := statisticsOf(footer, group.number, c.column)
	switch {
	case c.keepsNull && (!known.hasNulls || known.nulls > 0):
		return true
	case known.hasNulls && known.nulls == group.rows:
		return false
	case len(c.literals) == 0:
		return c.isNegated()
	case !known.hasBounds || c.needsOldTimes && isBefore(dayOf1900, known.least, c.column.Type):
		return true
	}
	nearest := c.nearest(known.least)
	least, greatest := nearest(known.least), nearest(known.greatest)
	switch c.operator {
	case filter.Equal, filter.In:
		return least <= 0 && greatest >= 0
	case filter.NotEqual, filter.NotIn: // the bounds of floats leave out NaN
		return least != 0 || greatest != 0 || c.column.Kind == schema.Float
	default:
		return c.operator.Holds(least) || c.operator.Holds(greatest)
	}
}

// apply says which of the inputs' rows are kept. Matches is as long as kept.
func (f *rowFilter) apply(kept, matches []bool, inputs map[*schema.Column]*input) error {
	for row := range kept {
		kept[row] = len(f.alternatives) == 0
	}
	for _, all := range f.alternatives {
		for row := range matches {
			matches[row] = !kept[row]
		}
		for i := range all {
			if err := all[i].narrow(matches, inputs[all[i].column].vector); err != nil {
				return fmt.Errorf("filters: column %q: %w", all[i].column.Name, err)
			}
		}
		for row := range kept {
			kept[row] = kept[row] || matches[row]
		}
	}
	return nil
}

func (c *condition) narrow(matches []bool, values *column.Vector) error {
	index := 0
	for row := range matches {
		if !values.IsValue(row) {
			matches[row] = matches[row] && c.keepsNull
			continue
		}
		value := values.Value(index)
		if matches[row] && c.needsOldTimes && isBefore(dayOf1900, value, c.column.Type) {
			return errOldTime
		}
		matches[row] = matches[row] && c.holds(value)
		index++
	}
	return nil
}
