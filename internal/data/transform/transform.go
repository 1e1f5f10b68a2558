// Package transform prepares features as Keras's preprocessing layers do, to the bit: start at [New].
//
// TensorFlow treats subnormal floats as zero in its arithmetic and comparisons, and so do these transforms.
package transform

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/transform/vocabulary"
)

// A step is a transform or a cast.
type step struct {
	to      batch.DType
	apply   func(out []byte, in batch.Input) error
	inText  batch.TextTransform
	mayFail bool
	// indices is how many results a hash or a lookup can have.
	indices int64
}

// A chain implements [batch.Transformer].
type chain struct {
	// read is the dtype that the first step takes.
	read  batch.DType
	steps []step
}

// Tables gives the table of the vocabulary that has a digest.
type Tables func(digest string) (*vocabulary.Table, error)

// New returns the transformer of a feature that has transforms.
func New(feature *batch.Feature, tables Tables) (batch.Transformer, error) {
	c := &chain{read: feature.DType}
	for _, described := range feature.Transform {
		if err := c.add(described, feature.Width(), tables); err != nil {
			return nil, fmt.Errorf("feature %q: transform %q: %w", feature.Name, described.Kind, err)
		}
	}
	return c, nil
}

func (c *chain) add(described batch.Transform, width int, tables Tables) (err error) {
	var next step
	switch described.Kind {
	case "hash":
		next, err = newHash(described, c.DType())
	case "lookup":
		if c.DType().IsFloat() {
			return errors.New("it cannot take floats")
		}
		if c.DType() != batch.String {
			c.cast(batch.Int64)
		}
		next, err = newLookup(described, c.DType(), tables)
	default:
		if c.DType() == batch.String {
			return errors.New("it cannot take strings")
		}
		if described.Kind == "log1p" && c.DType() == batch.Int32 {
			next = newLog1pOfIntegers[int32]()
			break
		} else if described.Kind == "log1p" && c.DType() == batch.Int64 {
			next = newLog1pOfIntegers[int64]()
			break
		}
		c.cast(batch.Float32)
		next, err = newNumeric(described, width)
	}
	c.steps = append(c.steps, next)
	return err
}

func (c *chain) cast(to batch.DType) {
	if from := c.DType(); from != to && to == batch.Int64 {
		c.steps = append(c.steps, step{to: to, apply: castTo[int64](from)})
	} else if from != to {
		c.steps = append(c.steps, step{to: to, apply: castTo[float32](from)})
	}
}

func (c *chain) DType() batch.DType {
	if len(c.steps) == 0 {
		return c.read
	}
	return c.steps[len(c.steps)-1].to
}

func (c *chain) Narrow() batch.Transformer {
	if last := c.steps[len(c.steps)-1]; last.to != batch.Int64 || last.indices > math.MaxInt32 {
		return c
	}
	return &chain{c.read, append(slices.Clip(c.steps), step{to: batch.Int32, apply: cast[int64, int32]})}
}

func (c *chain) InText() batch.TextTransform {
	if len(c.steps) > 1 {
		return nil
	}
	return c.steps[0].inText
}

func (c *chain) MayFail() bool {
	for _, each := range c.steps {
		if each.mayFail {
			return true
		}
	}
	return false
}

// blockElements pass through all steps together, so that what lies between them stays in the nearest cache.
const blockElements = 512

var betweenSteps = sync.Pool{New: func() any { return new([2][8 * blockElements]byte) }}

func (c *chain) Apply(out []byte, in batch.Input) error {
	if len(c.steps) == 1 {
		return c.steps[0].apply(out, in)
	}
	buffers := betweenSteps.Get().(*[2][8 * blockElements]byte)
	defer betweenSteps.Put(buffers)
	for first, total := 0, in.Len(); first < total; first += blockElements {
		count, block := min(total-first, blockElements), in
		block.Data, block.First = in.Data[first*in.Size:][:count*in.Size], in.First+first*in.Step
		for i, each := range c.steps {
			size, results := each.to.Size(), buffers[i%2][:]
			if i == len(c.steps)-1 {
				results = out[first*size:]
			}
			err := each.apply(results[:count*size], block)
			if fault, isFault := errors.AsType[*batch.ElementError](err); isFault {
				return &batch.ElementError{Index: first + fault.Index, Cause: fault.Cause}
			}
			block.Data, block.Size = results[:count*size], size
		}
	}
	return nil
}

func castTo[To int64 | float32](from batch.DType) func([]byte, batch.Input) error {
	switch from {
	case batch.Float64:
		return cast[float64, To]
	case batch.Int64:
		return cast[int64, To]
	case batch.Int32:
		return cast[int32, To]
	default:
		return cast[uint8, To]
	}
}

func cast[From, To batch.Number](out []byte, in batch.Input) error {
	values := batch.View[From](in.Data)
	results := batch.View[To](out)[:len(values)]
	for i, value := range values {
		results[i] = To(value)
	}
	return nil
}
