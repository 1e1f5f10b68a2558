package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const example = `[("dt", ">=", "2026-12-01"), ("country", "in", ["de", "fr"])]`

// maxNesting is reached by the values of a condition in one of several lists.
const maxNesting = 4

var (
	errForm = errors.New("filters must be a list of conditions, such as " + example +
		`, or for "or" a list of such lists`)
	wordPattern   = regexp.MustCompile(`^[\w.+-]+`)
	stringPattern = regexp.MustCompile(`^(?s:"([^"\\]|\\.)*"|'([^'\\]|\\.)*')`)
	closers       = map[byte]string{'[': "]", '(': ")", '{': "}"}
)

// A literal is a value, or else a list of literals.
type literal struct {
	Value
	items []literal
}

func (l literal) isList() bool { return l.Kind == "" }

func (l literal) isCondition() bool { return len(l.items) > 0 && !l.items[0].isList() }

// Parse reads a filter in pyarrow's form, from a Python literal or from JSON.
func Parse(text string) (Filter, error) {
	whole, rest, err := parseLiteral(text, 0)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(rest) != "" {
		return nil, unreadable(rest)
	}
	if len(whole.items) == 0 {
		return nil, errForm
	}
	lists := whole.items
	if lists[0].isCondition() {
		lists = []literal{whole}
	}
	parsed := make(Filter, len(lists))
	for i, list := range lists {
		for _, item := range list.items {
			condition, err := item.condition()
			if err != nil {
				return nil, err
			}
			parsed[i] = append(parsed[i], condition)
		}
		if len(parsed[i]) == 0 {
			return nil, errForm
		}
	}
	return parsed, parsed.Validate()
}

func (l literal) condition() (Condition, error) {
	if len(l.items) != 3 || l.items[0].Kind != String || l.items[1].Kind != String {
		return Condition{}, errForm
	}
	condition := Condition{Column: l.items[0].Text, Operator: Operator(l.items[1].Text), Values: []Value{}}
	if condition.Operator == "==" {
		condition.Operator = Equal
	}
	values := l.items[2:]
	if condition.Operator.TakesList() {
		if !values[0].isList() {
			return condition, fmt.Errorf("filters: %q needs a list, such as [%s]", condition.Operator, values[0].Value)
		}
		values = values[0].items
	}
	for _, value := range values {
		if value.isList() {
			return condition, fmt.Errorf(`filters: the condition on %q has a list in place of a value; `+
				`only "in" and "not in" take one`, condition.Column)
		}
		condition.Values = append(condition.Values, value.Value)
	}
	return condition, nil
}

func unreadable(rest string) error {
	if rest == "" {
		return errors.New("filters ends before all its brackets are closed")
	}
	return fmt.Errorf("filters cannot be read from %.20q on; put names, text and dates in quotes, as in '%s'",
		strings.TrimSpace(rest), example)
}

func parseLiteral(text string, depth int) (_ literal, rest string, _ error) {
	text = strings.TrimSpace(text)
	if text != "" && closers[text[0]] != "" && depth < maxNesting {
		return parseList(text[1:], closers[text[0]], depth+1)
	}
	if quoted := stringPattern.FindString(text); quoted != "" {
		plain, isValid := unquote(quoted)
		if !isValid {
			return literal{}, "", fmt.Errorf("filters: %s has an unknown escape, or is not UTF-8", quoted)
		}
		return literal{Value: Value{String, plain}}, text[len(quoted):], nil
	}
	var value Value
	word := wordPattern.FindString(text)
	switch {
	case word == "None" || word == "null":
		value = Value{Kind: Null}
	case word == "True" || word == "true" || word == "False" || word == "false":
		value = Value{Bool, strings.ToLower(word)}
	case IsDecimal(word):
		value = Value{Number, word}
	default:
		return literal{}, "", unreadable(text)
	}
	return literal{Value: value}, text[len(word):], nil
}

// parseList reads what follows an opening bracket.
func parseList(text, closer string, depth int) (list literal, rest string, _ error) {
	for isSeparated := true; ; {
		if rest, isClosed := strings.CutPrefix(strings.TrimSpace(text), closer); isClosed {
			return list, rest, nil
		}
		if !isSeparated {
			return list, "", unreadable(text)
		}
		item, rest, err := parseLiteral(text, depth)
		if err != nil {
			return list, "", err
		}
		list.items = append(list.items, item)
		text, isSeparated = strings.CutPrefix(strings.TrimSpace(rest), ",")
	}
}

// unquote takes JSON's escapes, and otherwise Python's.
func unquote(quoted string) (plain string, isValid bool) {
	if !utf8.ValidString(quoted) {
		return "", false
	}
	if json.Unmarshal([]byte(quoted), &plain) == nil {
		return plain, true
	}
	var characters []rune
	for rest := quoted[1 : len(quoted)-1]; rest != ""; {
		quote := quoted[0]
		if strings.HasPrefix(rest, `\'`) || strings.HasPrefix(rest, `\"`) { // Python takes both in any string
			quote = rest[1]
		}
		character, _, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", false
		}
		characters, rest = append(characters, character), tail
	}
	return string(characters), true
}
