package filter

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

var operators = []Operator{Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, In, NotIn}

// decimalPattern bounds the exponent, since big.Rat works out every digit.
var decimalPattern = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)

// IsDecimal says whether text is a finite number, as a [Number] may be written.
func IsDecimal(text string) bool { return decimalPattern.MatchString(text) }

// Validate refuses a filter that breaks the rules of its types.
func (f Filter) Validate() error {
	for _, conditions := range f {
		if len(conditions) == 0 {
			return errors.New("filters has a list without conditions")
		}
		for _, condition := range conditions {
			if err := condition.validate(); err != nil {
				return fmt.Errorf("filters: the condition on %q %w", condition.Column, err)
			}
		}
	}
	return nil
}

func (c Condition) validate() error {
	switch {
	case c.Column == "":
		return errors.New("names no column")
	case !slices.Contains(operators, c.Operator):
		return fmt.Errorf("has the operator %q; use =, !=, <, <=, >, >=, in or not in", c.Operator)
	case !c.Operator.TakesList() && len(c.Values) != 1:
		return fmt.Errorf("needs one value after %s", c.Operator)
	case !c.Operator.TakesList() && c.Values[0].Kind == Null:
		return errors.New(`compares with a null, which no row would meet; use "in" or "not in" with [None]`)
	}
	for _, value := range c.Values {
		if !value.isValid() {
			return fmt.Errorf("has %q, which cannot be read as a %s", value.Text, value.Kind)
		}
	}
	return nil
}

func (v Value) isValid() bool {
	switch v.Kind {
	case Bool:
		return v.Text == "true" || v.Text == "false"
	case Number:
		return IsDecimal(v.Text) || v.Text == "inf" || v.Text == "-inf"
	case Time:
		_, isTime := ParseTime(v.Text)
		return isTime
	default:
		return v.Kind == String || v.Kind == Null
	}
}

// TakesList says that the operator is [In] or [NotIn].
func (o Operator) TakesList() bool { return o == In || o == NotIn }

// String gives the value for a message.
func (v Value) String() string {
	switch v.Kind {
	case String:
		return strconv.Quote(v.Text)
	case Null:
		return "None"
	default:
		return v.Text
	}
}

// Digest tells the filter from others, and is "" for an empty one. Ledgers store it, so it must not change.
func (f Filter) Digest() string {
	if len(f) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(f) // it has only strings
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:8])
}
