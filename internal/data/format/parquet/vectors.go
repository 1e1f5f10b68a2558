package parquet

import (
	"encoding/json"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// sparseInputs are the columns that say where a Spark ML vector's values belong. Each row is dense or sparse by itself.
type sparseInputs struct {
	isDense, size, indices *input

	places shape
	// dense and offsets are the latest rows, with their zeros.
	dense   []byte
	offsets []uint32
}

func (p *plan) sparseInputsOf(of *schema.Vector) *sparseInputs {
	return &sparseInputs{isDense: p.inputOf(of.IsDense), size: p.inputOf(of.Size), indices: p.inputOf(of.Indices)}
}

// densify returns each row's values with their zeros, and gives the output the shape of those.
func (b *builder) densify(out *output, from *source, elements []byte) ([]byte, error) {
	s, size := out.sparse, elementSize(out.DType)
	if err := s.places.read(s.indices.vector, len(b.spans)); err != nil {
		return nil, err
	}
	if len(s.places.levels) > 0 {
		return nil, errLevels
	}
	tags, sizes := pool.As[int32](s.isDense.vector.Values), pool.As[int32](s.size.vector.Values)
	indices, stored := pool.As[int32](s.indices.vector.Values), out.shape.offsets[0]
	s.dense, s.offsets = s.dense[:0], append(s.offsets[:0], 0)
	for row := range b.spans {
		tag, length := takeValue(s.isDense, row, &tags), takeValue(s.size, row, &sizes)
		values := elements[int(stored[row])*size : int(stored[row+1])*size]
		places := indices[s.places.offsets[0][row]:s.places.offsets[0][row+1]]
		switch {
		case tag != 0: // it is dense, or null
			copy(pool.Extend(&s.dense, len(values)), values)
		case !isSparseVector(length, places, len(values)/size):
			b.fail(row, fmt.Errorf("%s: a sparse vector's indices do not fit its size or its values", from.label))
		case !out.Ragged && length != out.Width():
			b.fail(row, wrongLength(out, from, uint32(length)))
		default:
			if err := b.budget.Spend(length * size); err != nil {
				return nil, err
			}
			dense := pool.Extend(&s.dense, length*size)
			clear(dense)
			for i, place := range places {
				copy(dense[int(place)*size:], values[i*size:][:size])
			}
		}
		s.offsets = append(s.offsets, uint32(len(s.dense)/size))
	}
	out.shape.offsets[0], s.offsets = s.offsets, stored
	return s.dense, nil
}

// takeValue returns a row's value from those that are left of its column, or -1 for a null.
func takeValue(of *input, row int, left *[]int32) (value int) {
	if !of.vector.IsValue(row) {
		return -1
	}
	value, *left = int((*left)[0]), (*left)[1:]
	return value
}

func isSparseVector(length int, places []int32, values int) bool {
	before := -1
	for _, place := range places {
		if int(place) <= before {
			return false
		}
		before = int(place)
	}
	return before < length && len(places) == values
}

// vectorSizesOf finds the sizes that Spark's transformers, such as VectorAssembler, record in its own schema.
func vectorSizesOf(vectors []*schema.Vector, footer *meta.Footer) map[string]int {
	const largest = 1 << 24
	if len(vectors) == 0 {
		return nil
	}
	var sparks struct {
		Fields []struct {
			Name     string `json:"name"`
			Metadata struct {
				Attributes struct {
					Count int `json:"num_attrs"`
				} `json:"ml_attr"`
			} `json:"metadata"`
		} `json:"fields"`
	}
	text, _ := property(footer, "org.apache.spark.sql.parquet.row.metadata")
	_ = json.Unmarshal([]byte(text), &sparks) // without it the sizes are not known
	sizes := map[string]int{}
	for _, each := range sparks.Fields {
		if count := each.Metadata.Attributes.Count; count > 0 && count <= largest {
			sizes[each.Name] = count
		}
	}
	return sizes
}
