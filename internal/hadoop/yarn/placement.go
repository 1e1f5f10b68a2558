package yarn

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	nodeScope = "node"
	rackScope = "rack"
	// partitionAttribute is the node attribute under which the scheduler finds a node's label.
	partitionAttribute = "yarn_node_partition/"
)

var (
	compositePattern = regexp.MustCompile(`(?is)^(and|or)\s*\((.*)\)$`)
	attributePattern = regexp.MustCompile(`^([^!=,]+?)\s*(!?=)([^!=]*)$`)
	namespacePattern = regexp.MustCompile(`^(self|not-self|all|app-id/application_\d+_\d+|app-tag/[^/]+)$`)
)

// Placement restricts the nodes that a container may be put on.
type Placement struct {
	expression string
	constraint *wire.Constraint
}

// ParsePlacement reads one of Hadoop's constraint expressions. Its keywords may be in either case.
//
//	NOTIN,SCOPE,TAG,...                 where no container has any of these tags
//	IN,SCOPE,TAG,...                    where each tag is on some container
//	CARDINALITY,SCOPE,TAG,...,MIN,MAX   where each tag is already on MIN to MAX containers
//	NAME=VALUE,...                      on a node whose attribute has one of these values
//	NAME!=VALUE,...                     on a node whose attribute has none of them
//	AND(A:B:...), OR(A:B:...)           where all, or any, of these expressions hold
//
// SCOPE is NODE or RACK. A TAG is looked for in this application, unless it begins with not-self/,
// all/, app-id/ID/ or app-tag/TAG/.
func ParsePlacement(expression string) (*Placement, error) {
	constraint, err := parseConstraint(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not a placement constraint: %w", expression, err)
	}
	return &Placement{expression, constraint}, nil
}

// String returns the expression.
func (p *Placement) String() string {
	return p.expression
}

// inPartition returns the constraint with a label added, which [Ask.Check] must have allowed.
// The placement may be nil, and the label empty.
func (p *Placement) inPartition(label string) *wire.Constraint {
	if label == "" {
		if p == nil {
			return nil
		}
		return p.constraint
	}
	constraint := countConstraint(nodeScope, 1, math.MaxInt32, nil)
	if p != nil {
		constraint = proto.CloneOf(p.constraint)
	}
	constraint.Simple.Targets = append(constraint.Simple.Targets, attributeTarget(partitionAttribute, label))
	return constraint
}

func parseConstraint(text string) (*wire.Constraint, error) {
	text = strings.TrimSpace(text)
	if match := compositePattern.FindStringSubmatch(text); match != nil {
		return parseComposite(match[1], match[2])
	}
	if strings.ContainsAny(text, "()") {
		return nil, errors.New("brackets belong only in AND(A:B) and OR(A:B), in pairs")
	}
	if match := attributePattern.FindStringSubmatch(text); match != nil {
		return parseAttribute(match[1], match[2], fields(match[3]))
	}
	words := fields(text)
	if len(words) > 0 {
		switch strings.ToUpper(words[0]) {
		case "IN":
			return parseTags(words[1:], 1, math.MaxInt32)
		case "NOTIN":
			return parseTags(words[1:], 0, 0)
		case "CARDINALITY":
			return parseCardinality(words[1:])
		}
	}
	return nil,
		fmt.Errorf("expected IN, NOTIN, CARDINALITY, AND(A:B), OR(A:B), NAME=VALUE or NAME!=VALUE, but found %q", text)
}

// fields splits at commas and, like Hadoop, skips what is empty.
func fields(text string) []string {
	var words []string
	for word := range strings.SplitSeq(text, ",") {
		word = strings.TrimSpace(word)
		if word != "" {
			words = append(words, word)
		}
	}
	return words
}

func parseComposite(operator, operands string) (*wire.Constraint, error) {
	composite := &wire.Constraint_Composite{Type: wire.Constraint_Composite_AND.Enum()}
	if strings.EqualFold(operator, "or") {
		composite.Type = wire.Constraint_Composite_OR.Enum()
	}
	depth, start := 0, 0
	for i, character := range operands + ":" {
		switch {
		case character == '(':
			depth++
		case character == ')':
			depth--
		case character == ':' && depth == 0:
			child, err := parseConstraint(operands[start:i])
			if err != nil {
				return nil, err
			}
			composite.Children = append(composite.Children, child)
			start = i + 1
		}
	}
	if depth != 0 {
		return nil, errors.New("its brackets do not match")
	}
	return simplified(composite), nil
}

func simplified(composite *wire.Constraint_Composite) *wire.Constraint {
	if len(composite.GetChildren()) == 1 {
		return composite.GetChildren()[0]
	}
	return &wire.Constraint{Composite: composite}
}

// parseAttribute gives each value a constraint of its own, as the scheduler reads only one of a list.
func parseAttribute(name, operator string, values []string) (*wire.Constraint, error) {
	if len(values) == 0 {
		return nil, fmt.Errorf("%s%s needs a value", name, operator)
	}
	comparison, combinator := wire.Constraint_Simple_EQUAL, wire.Constraint_Composite_OR
	if operator == "!=" {
		comparison, combinator = wire.Constraint_Simple_UNEQUAL, wire.Constraint_Composite_AND
	}
	composite := &wire.Constraint_Composite{Type: &combinator}
	for _, value := range values {
		child := countConstraint(nodeScope, -1, -1, []*wire.Constraint_Target{attributeTarget(name, value)})
		child.Simple.Comparison = &comparison
		composite.Children = append(composite.Children, child)
	}
	return simplified(composite), nil
}

func parseCardinality(words []string) (*wire.Constraint, error) {
	if len(words) < 4 {
		return nil,
			errors.New("CARDINALITY needs a scope, a tag, a minimum and a maximum, as in CARDINALITY,NODE,worker,0,1")
	}
	bounds := words[len(words)-2:]
	least, leastErr := strconv.ParseInt(bounds[0], 10, 32)
	most, mostErr := strconv.ParseInt(bounds[1], 10, 32)
	if leastErr != nil || mostErr != nil || most < max(least, 0) {
		return nil, fmt.Errorf("CARDINALITY must end with a minimum and a maximum, such as 0,1, not %s,%s",
			bounds[0], bounds[1])
	}
	return parseTags(words[:len(words)-2], int32(least), int32(most))
}

// parseTags reads a scope and the tags that follow it.
func parseTags(words []string, least, most int32) (*wire.Constraint, error) {
	if len(words) < 2 {
		return nil, errors.New("a scope and a tag must follow, as in NOTIN,NODE,worker")
	}
	scope := strings.ToLower(words[0])
	if scope != nodeScope && scope != rackScope {
		return nil, fmt.Errorf("the scope must be NODE or RACK, not %q", words[0])
	}
	var targets []*wire.Constraint_Target
	for _, word := range words[1:] {
		namespace, tag := "self", word
		if slash := strings.LastIndexByte(word, '/'); slash >= 0 {
			namespace, tag = word[:slash], word[slash+1:]
		}
		switch {
		case !namespacePattern.MatchString(namespace):
			return nil, fmt.Errorf("the namespace of %q must be self, not-self, all, app-id/ID or app-tag/TAG", word)
		case tag == "":
			return nil, fmt.Errorf("a tag must follow %q", word)
		case strings.Contains(tag, ":"):
			return nil, fmt.Errorf("%q has a colon; join expressions with AND(A:B) or OR(A:B)", word)
		}
		targets = append(targets, &wire.Constraint_Target{
			Type: wire.Constraint_Target_TAG.Enum(), Key: &namespace, Values: []string{tag},
		})
	}
	return countConstraint(scope, least, most, targets), nil
}

func countConstraint(scope string, least, most int32, targets []*wire.Constraint_Target) *wire.Constraint {
	return &wire.Constraint{
		Simple: &wire.Constraint_Simple{Scope: &scope, MinCount: &least, MaxCount: &most, Targets: targets},
	}
}

func attributeTarget(name, value string) *wire.Constraint_Target {
	return &wire.Constraint_Target{
		Type: wire.Constraint_Target_NODE_ATTRIBUTE.Enum(), Key: &name, Values: []string{value},
	}
}
