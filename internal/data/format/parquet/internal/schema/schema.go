// Package schema turns the tree in a Parquet footer into columns with dotted names. Start reading at [Parse].
//
// The rules for old lists and maps are those of LogicalTypes.md in Apache Parquet's specification.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

const maxDepth, maxNameBytes = 100, 64 << 20

// A Schema is the columns of a file.
type Schema struct {
	// Columns are the leaves of the tree, in the order of each row group's chunks.
	Columns []*Column
	Vectors []*Vector

	nameBytes int
}

// A Column is a leaf of the schema.
type Column struct {
	// Name has the names of the structs around the column, and leaves out the inner groups of lists and maps. Path
	// has all of them, as other tools print it.
	Name, Path string
	// Index is the column's place in the schema.
	Index int
	Type
	// Definition is the definition level of a value that is not null.
	Definition uint8
	// Lists has an entry for each list around the column, outermost first. It is the least definition level at which
	// that list has an element.
	Lists []uint8
	// IsOfMap says that the column is a map's keys or its values.
	IsOfMap bool
}

// A Vector is the struct in which Spark ML stores a dense or a sparse vector.
type Vector struct {
	Name                           string
	IsDense, Size, Indices, Values *Column
}

// A node is an element of the footer's tree.
type node struct {
	*format.SchemaElement
	children []*node
}

var errTree = errors.New("its schema is not a tree")

// Parse reads a footer's elements.
func Parse(elements []format.SchemaElement) (*Schema, error) {
	root, rest, err := parseNode(elements, 0)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, errTree
	}
	s := &Schema{}
	s.addFields(root, Column{})
	if s.nameBytes > maxNameBytes {
		return nil, fmt.Errorf("its columns' names take more than %d MiB, which is the limit", maxNameBytes>>20)
	}
	return s, nil
}

func parseNode(elements []format.SchemaElement, depth int) (parsed *node, rest []format.SchemaElement, err error) {
	if depth > maxDepth {
		return nil, nil, fmt.Errorf("its schema is more than %d levels deep, which is the limit", maxDepth)
	}
	if len(elements) == 0 {
		return nil, nil, errTree
	}
	parsed, rest = &node{SchemaElement: &elements[0]}, elements[1:]
	for range parsed.NumChildren.V {
		var child *node
		child, rest, err = parseNode(rest, depth+1)
		if err != nil {
			return nil, nil, err
		}
		parsed.children = append(parsed.children, child)
	}
	return parsed, rest, nil
}

func (n *node) isRepeated() bool { return n.RepetitionType.V == format.Repeated }

func (n *node) isConverted(to ...deprecated.ConvertedType) bool {
	return n.ConvertedType.Valid && slices.Contains(to, n.ConvertedType.V)
}

// repeatedChild returns the one child of a list or a map, or nil if the node has no such child.
func (n *node) repeatedChild() *node {
	if len(n.children) != 1 || !n.children[0].isRepeated() {
		return nil
	}
	return n.children[0]
}

func (n *node) isList() bool {
	_, isList := n.LogicalType.Value.(*format.ListType)
	return (isList || n.isConverted(deprecated.List)) && n.repeatedChild() != nil
}

func (n *node) isMap() bool {
	_, isMap := n.LogicalType.Value.(*format.MapType)
	pairs := n.repeatedChild()
	return (isMap || n.isConverted(deprecated.Map, deprecated.MapKeyValue)) && pairs != nil &&
		(len(pairs.children) == 1 || len(pairs.children) == 2)
}

// wrapsElement says that a list's repeated child is not the element itself, as it is in the old spellings.
func (n *node) wrapsElement() bool {
	child := n.repeatedChild()
	return len(child.children) == 1 && !child.children[0].isRepeated() &&
		child.Name != "array" && child.Name != n.Name+"_tuple"
}

func dotted(outer, name string) string {
	if outer == "" {
		return name
	}
	return outer + "." + name
}

// within returns what is known of the columns below a node, given what is known above it.
func (c Column) within(n *node) Column {
	c.Path = dotted(c.Path, n.Name)
	if n.RepetitionType.V != format.Required {
		c.Definition++
	}
	if n.isRepeated() {
		c.Lists = append(slices.Clip(c.Lists), c.Definition)
	}
	return c
}

func (c Column) named(field string) Column {
	c.Name, c.IsOfMap = dotted(c.Name, field), false
	return c
}

func (s *Schema) addFields(of *node, above Column) {
	for i := 0; i < len(of.children) && s.nameBytes <= maxNameBytes; i++ {
		s.add(of.children[i], above.named(of.children[i].Name))
	}
}

func (s *Schema) add(n *node, above Column) {
	own := above.within(n)
	s.nameBytes += len(own.Name) + len(own.Path)
	switch {
	case len(n.children) == 0 && n.Type.Valid:
		own.Index, own.Type = len(s.Columns), typeOf(n.SchemaElement)
		s.Columns = append(s.Columns, &own)
	case n.isList() && n.wrapsElement():
		s.add(n.repeatedChild().children[0], own.within(n.repeatedChild()))
	case n.isList():
		s.add(n.repeatedChild(), own)
	case n.isMap():
		for i, part := range n.repeatedChild().children {
			pair := own.within(n.repeatedChild()).named([]string{"key", "value"}[i])
			pair.IsOfMap = true
			s.add(part, pair)
		}
	default:
		first := len(s.Columns)
		s.addFields(n, own)
		if fields := s.Columns[first:]; areOfVector(own.Name, fields) {
			s.Vectors = append(s.Vectors, &Vector{own.Name, fields[0], fields[1], fields[2], fields[3]})
		}
	}
}

func areOfVector(name string, fields []*Column) bool {
	type field struct {
		name     string
		physical format.Type
		lists    int
	}
	wanted := []field{
		{".type", format.Int32, 0}, {".size", format.Int32, 0},
		{".indices", format.Int32, 1}, {".values", format.Double, 1},
	}
	return slices.EqualFunc(fields, wanted, func(own *Column, other field) bool {
		return field{strings.TrimPrefix(own.Name, name), own.Physical, len(own.Lists)} == other
	})
}
