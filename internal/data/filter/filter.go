// Package filter describes which rows a feed keeps. It knows no file format.
//
// Start reading at [Filter]. Its rules are pyarrow's: a null meets no comparison, is "in" a list only if the list has a
// null, and is otherwise "not in" it.
package filter

// A Filter keeps the rows that meet all the conditions of any one of its lists. An empty Filter keeps every row.
type Filter [][]Condition

// A Condition compares a column with one value or, for [In] and [NotIn], with any number.
type Condition struct {
	Column   string   `json:"column"`
	Operator Operator `json:"operator"`
	Values   []Value  `json:"values"`
}

// An Operator is a comparison, in pyarrow's spelling.
type Operator string

// These are all the operators.
const (
	Equal          Operator = "="
	NotEqual       Operator = "!="
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
	In             Operator = "in"
	NotIn          Operator = "not in"
)

// A Value is what the user has written. It is text, so that no number is rounded on its way.
type Value struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

// A Kind says how a value's text is to be read.
type Kind string

const (
	// Null has no text. Only [In] and [NotIn] take it.
	Null Kind = "null"
	// Bool is "true" or "false".
	Bool Kind = "bool"
	// Number is a decimal number that big.Rat can read, or "inf" or "-inf".
	Number Kind = "number"
	// String is any text.
	String Kind = "string"
	// Time is a date, or a date and a time, that [ParseTime] can read.
	Time Kind = "time"
)

// Holds says whether a comparison is met, given how the column's value compares with the condition's.
func (o Operator) Holds(order int) bool {
	switch o {
	case Equal, In:
		return order == 0
	case NotEqual, NotIn:
		return order != 0
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	default:
		return order >= 0
	}
}

// KeepsNull says whether a null meets the condition.
func (c Condition) KeepsNull() bool {
	for _, value := range c.Values {
		if value.Kind == Null {
			return c.Operator == In
		}
	}
	return c.Operator == NotIn
}
