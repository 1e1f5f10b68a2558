package convert

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
)

type rowCheck = func(from []batch.Values, row int) error

// checkEach returns a check that visits each value of a dtype in a row, or nil if no feature has that dtype.
func checkEach(
	features []batch.Feature, dtype batch.DType, visit func(column *batch.Values, index int) error,
) rowCheck {
	if !slices.ContainsFunc(features, func(feature batch.Feature) bool { return feature.DType == dtype }) {
		return nil
	}
	return func(from []batch.Values, row int) error {
		for i := range features {
			for index, end := elementsOf(&from[i], row); index < end && features[i].DType == dtype; index++ {
				if err := visit(&from[i], index); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// elementsOf gives the indexes of all the elements in a row, of whichever step.
func elementsOf(column *batch.Values, row int) (first, end int) {
	first, end = column.Row(row)
	if column.Nested && first < end {
		first, _ = column.Step(first)
		_, end = column.Step(end - 1)
	}
	return first, end
}

// floatCheck warns of the first float64 that an Example rounds, and refuses one that it would make infinite.
func (c *conversion) floatCheck(features []batch.Feature, advice string) rowCheck {
	const topic = "rounding"
	return checkEach(features, batch.Float64, func(column *batch.Values, index int) error {
		value := column.Float(index)
		switch narrow := float64(float32(value)); {
		case narrow == value || math.IsNaN(value):
		case math.IsInf(narrow, 0):
			return fmt.Errorf("%q holds %g, which is too large for the float32 of an Example%s",
				column.Name, value, advice)
		case !c.hasWarned(topic) && !keepsDigits(value):
			c.warnOnce(topic,
				fmt.Sprintf("an Example holds floats as float32, so some are rounded, such as %s in %q to %s%s",
					batch.AppendFloat(nil, value, 64), column.Name, batch.AppendFloat(nil, narrow, 32), advice))
		}
		return nil
	})
}

// keepsDigits says that a value is printed the same as a float32, as 0.1 is.
func keepsDigits(value float64) bool {
	var room [32]byte
	back, _ := strconv.ParseFloat(string(strconv.AppendFloat(room[:0], value, 'e', -1, 32)), 64)
	return back == value
}

// retypeAsBinary says whether writing has failed on a string that is not UTF-8, and can start again with its column
// as binary. That mostly happens within the first rows, so it costs less than checking each string in advance.
func (c *conversion) retypeAsBinary(work *plan, failure error) bool {
	misfit, isMisfit := errors.AsType[*encode.MisfitError](failure)
	if !isMisfit || misfit.Found.Type != encode.Binary {
		return false
	}
	to := &work.outputs[0]
	to.schema[slices.Index(to.schema, misfit.Column)].Type = encode.Binary
	c.warn(fmt.Sprintf("%q holds bytes that are not UTF-8, so its type is binary rather than string",
		misfit.Column.Name))
	return c.setEncoder(to, true) == nil
}

// textCheck warns of bytes that a reader of CSV would take for text in some encoding.
func (c *conversion) textCheck(features []batch.Feature) rowCheck {
	const topic = "bytes"
	return checkEach(features, batch.String, func(column *batch.Values, index int) error {
		if !utf8.Valid(column.Bytes(index)) && !c.hasWarned(topic) {
			c.warnOnce(topic, fmt.Sprintf("%q holds bytes that are not UTF-8, which are written as they are; "+
				"read them back with --from csv --encoding bytes", column.Name))
		}
		return nil
	})
}
