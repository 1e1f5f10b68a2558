package parquet

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
	"weak"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// columns finds a schema's fields by name.
type columns struct {
	schema.Schema
	elements []thrift.SchemaElement
	// units are those that Arrow's schema gives to durations.
	units []time.Duration
	// fields has each column that is not part of a vector, and each vector, in the order of the schema.
	fields []field
	// byName indexes named, and byAlias indexes aliased.
	named, aliased  []field
	byName, byAlias format.NameIndex
}

// A field is a column or a vector.
type field struct {
	name   string
	column *schema.Column
	vector *schema.Vector
}

// latest lets the files of a table share their schema, since a shuffle window may keep thousands of them alive.
var latest struct {
	sync.Mutex
	weak.Pointer[columns]
}

func columnsOf(footer *meta.Footer) (*columns, error) {
	elements := footer.Schema
	arrowSchema, _ := property(footer, "ARROW:schema")
	units := leafUnits(arrowSchema, len(elements))
	latest.Lock()
	known := latest.Value()
	latest.Unlock()
	if known != nil && slices.Equal(known.units, units) && reflect.DeepEqual(known.elements, elements) {
		return known, nil
	}
	elements = slices.Clone(elements)
	for i := range elements { // or a name would keep the whole footer alive
		elements[i].Name = string([]byte(elements[i].Name))
	}
	parsed, err := schema.Parse(elements)
	if err != nil {
		return nil, err
	}
	markDurations(parsed.Columns, units)
	found := &columns{Schema: *parsed, elements: elements, units: units}
	found.index()
	latest.Lock()
	defer latest.Unlock()
	latest.Pointer = weak.Make(found)
	return found, nil
}

func (c *columns) index() {
	vectors, end := c.Vectors, 0
	for i, each := range c.Columns {
		if len(vectors) > 0 && vectors[0].IsDense == each {
			whole := field{name: vectors[0].Name, vector: vectors[0]}
			c.fields, c.named = append(c.fields, whole), append(c.named, whole)
			vectors, end = vectors[1:], vectors[0].Values.Index+1
		}
		own := field{name: each.Name, column: each}
		c.named = append(c.named, own)
		if i >= end {
			c.fields = append(c.fields, own)
		}
		if each.Path != each.Name {
			c.aliased = append(c.aliased, field{name: each.Path, column: each})
		}
		if each.IsOfMap {
			c.aliased = append(c.aliased, field{name: each.Name + "s", column: each})
		}
	}
	c.byName, c.byAlias = format.IndexNames(namesOf(c.named)), format.IndexNames(namesOf(c.aliased))
}

func namesOf(fields []field) (names []string) {
	for _, each := range fields {
		names = append(names, each.name)
	}
	return names
}

// find fails with a missingError if the file has nothing of that name.
func (c *columns) find(name string) (field, error) {
	fields, matches := c.named, c.byName.Matches(name)
	if len(matches) == 0 {
		fields, matches = c.aliased, c.byAlias.Matches(name)
	}
	if len(matches) > 1 {
		return field{}, fmt.Errorf("columns %q and %q both match the name %q; rename one",
			fields[matches[0]].name, fields[matches[1]].name, name)
	} else if len(matches) == 1 {
		return fields[matches[0]], nil
	}
	prefix := format.NormaliseName(name) + "."
	inner := slices.DeleteFunc(namesOf(c.named), func(own string) bool {
		own = format.NormaliseName(own)
		return len(own) < len(prefix) || own[:len(prefix)] != prefix
	})
	if len(inner) > 0 {
		return field{}, fmt.Errorf("column %q is a struct or a map; ask for its parts, such as %q",
			name, format.FirstFew(inner))
	}
	return field{}, &missingError{name, c}
}

// A missingError implements [format.MissingError].
type missingError struct {
	name string
	of   *columns
}

func (e *missingError) Missing() string { return e.name }

func (e *missingError) Error() string {
	if meant := spelling.Nearest(e.name, namesOf(e.of.named)); meant != "" {
		return fmt.Sprintf("there is no column %q (did you mean %q?)", e.name, meant)
	}
	return fmt.Sprintf("there is no column %q (the first are %.40q)", e.name, format.FirstFew(namesOf(e.of.fields)))
}
