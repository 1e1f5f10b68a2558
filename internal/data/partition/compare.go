package partition

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/data/filter"
)

// An operand is a folder's value or a filter's, in each of the ways that it can be read.
type operand struct {
	filter.Value
	// number is nil unless it is a finite number. infinity is the sign of one that is not.
	number   *big.Rat
	infinity int
	// isPlain says that it looks like a number to anyone, which a hash such as 12e5 does not.
	isPlain bool
	time    time.Time
	isTime  bool
}

func newOperand(value filter.Value) operand {
	read := operand{Value: value}
	switch lower := strings.ToLower(value.Text); {
	case filter.IsDecimal(value.Text):
		read.number, _ = new(big.Rat).SetString(value.Text)
		read.isPlain = !strings.Contains(lower, "e") || kindOf(value.Text) != text
	case lower == "inf" || lower == "infinity":
		read.infinity = 1
	case lower == "-inf" || lower == "-infinity":
		read.infinity = -1
	default:
		read.time, read.isTime = filter.ParseTime(value.Text)
		if unpadded, err := time.Parse("2006-1-2", value.Text); err == nil {
			read.time, read.isTime = unpadded, true
		}
	}
	return read
}

// A condition is a filter's, with its values other than nulls ready to be compared.
type condition struct {
	filter.Condition
	operands []operand
}

func newCondition(given filter.Condition) condition {
	made := condition{Condition: given}
	for _, value := range given.Values {
		if value.Kind != filter.Null {
			made.operands = append(made.operands, newOperand(value))
		}
	}
	return made
}

// isMetBy says whether a folder's rows meet the condition. One folder does not show whether its column is text or
// numbers, so a string is taken only if the answer is the same for both.
func (c *condition) isMetBy(folder Folder) (bool, error) {
	if folder.Value == "" {
		return c.KeepsNull(), nil
	}
	own := newOperand(filter.Value{Kind: filter.String, Text: folder.Value})
	operator := c.Operator
	if operator == filter.NotIn { // it is the opposite of In
		operator = filter.In
	}
	var asGiven, asNumbers bool
	var doubtful filter.Value
	for i := range c.operands {
		other := &c.operands[i]
		if other.Kind == filter.Number && strings.EqualFold(own.Text, "nan") {
			return c.Operator == filter.NotEqual || c.Operator == filter.NotIn, nil
		}
		order, err := own.compare(other)
		if err != nil {
			return false, fmt.Errorf("filters compares %q with %s, but the value of the folder %s %w",
				c.Column, other.Value, folder.Name, err)
		}
		holds := operator.Holds(order)
		holdsForNumbers := holds
		if other.Kind == filter.String && own.isPlain && other.isPlain {
			holdsForNumbers = operator.Holds(own.number.Cmp(other.number))
		}
		if holds != holdsForNumbers {
			doubtful = other.Value
		}
		asGiven, asNumbers = asGiven || holds, asNumbers || holdsForNumbers
	}
	if asGiven != asNumbers {
		return false, fmt.Errorf("filters compares %q with the string %s, and for the folder %s text and numbers "+
			"give different answers; give the number without quotes, or pick folders by their text with a glob",
			c.Column, doubtful, folder.Name)
	}
	return asGiven != (c.Operator == filter.NotIn), nil
}

// compare orders a folder's value against a filter's. Its errors complete a sentence that starts with the former.
func (o *operand) compare(other *operand) (order int, _ error) {
	isString := other.Kind == filter.String
	switch {
	case other.Kind == filter.Number && o.number != nil && other.number != nil:
		return o.number.Cmp(other.number), nil
	case other.Kind == filter.Number && (o.number != nil || o.infinity != 0):
		return cmp.Compare(o.infinity, other.infinity), nil
	case other.Kind == filter.Number:
		return 0, o.isNo("number")
	case other.Kind == filter.Bool && (strings.EqualFold(o.Text, "true") || strings.EqualFold(o.Text, "false")):
		return strings.Compare(strings.ToLower(o.Text), other.Text), nil
	case other.Kind == filter.Bool:
		return 0, o.isNo("bool")
	case o.isTime && other.isTime:
		return o.time.Compare(other.time), nil
	// As text, 20260101 would come after 2026-12-01.
	case !isString || o.isPlain && other.isTime:
		return 0, o.isNo("date or time")
	case o.isTime && other.isPlain && len(other.Text) > len("2026"):
		return 0, o.isNo("number")
	case o.isTime != other.isTime &&
		(differInSeparator(o.Text, other.Text) || yearLast.MatchString(o.Text) || yearLast.MatchString(other.Text)):
		return 0, fmt.Errorf("is written in another way; give a value that is written like %s", o)
	default:
		return strings.Compare(o.Text, other.Text), nil
	}
}

// yearLast matches dates such as 12/03/2026, 3.12.26 and Dec 3, 2026.
var yearLast = regexp.MustCompile(`^\D*\d\d?\D+\d`)

// differInSeparator says that the order of two texts with the same year would hang on something other than digits.
func differInSeparator(a, b string) bool {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return i >= len("2026") && (!isDigit(a[i]) || !isDigit(b[i]))
		}
	}
	return false
}

func (o *operand) isNo(what string) error {
	like := o.String()
	if o.isPlain {
		like = o.Text
	}
	return fmt.Errorf("is not a %s; give a value that is written like %s, or paths that leave the folder out",
		what, like)
}
