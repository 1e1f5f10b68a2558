package partition

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// A Column is what the folders of one key have held, in all of a listing.
type Column struct {
	Key string
	// Lacking is a file that has no folder of this key, if there is one.
	Lacking string

	hasNulls bool
	// kinds has a bit for each kind of value.
	kinds kind
	// isListed says that a listing has found one of the folders, and isCommon that all paths name one.
	isListed, isCommon bool
}

type kind uint8

const (
	integer kind = 1 << iota
	// wideInteger is one that a float64 would round.
	wideInteger
	fraction
	text
)

// kindOf takes a value for a number only if the number is printed the same again, by Python or by Java.
// So 007, +49, 1.10 and 12E5 are text.
func kindOf(value string) kind {
	if whole, err := strconv.ParseInt(value, 10, 64); err == nil && strconv.FormatInt(whole, 10) == value {
		if whole > 1<<53 || whole < -1<<53 {
			return wideInteger
		}
		return integer
	}
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return text
	}
	scientific := strconv.FormatFloat(number, 'e', -1, 64)
	digits, exponent, _ := strings.Cut(scientific, "e")
	power, _ := strconv.Atoi(exponent) // FormatFloat has written it
	java := withPoint(digits) + "E" + strconv.Itoa(power)
	if value == withPoint(strconv.FormatFloat(number, 'f', -1, 64)) || value == java ||
		value == scientific && (power < -4 || power >= 16) {
		return fraction
	}
	return text
}

func withPoint(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}

// fits says whether an inferred dtype keeps values of these kinds as they are.
func (k kind) fits(dtype batch.DType) bool {
	switch dtype {
	case batch.Int64:
		return k&^(integer|wideInteger) == 0
	case batch.Float64:
		return k&^(integer|fraction) == 0
	default:
		return true
	}
}

// Columns infers the partition columns from the paths of all files. A folder that the user's paths spell out gives
// a column only if it tells those paths apart, and all files have a folder of its key.
func (t *Table) Columns(files iter.Seq[string]) ([]Column, error) {
	var columns []Column
	first, previous := "", ""
	for file := range files {
		if first != "" && parent(file) == previous {
			continue
		}
		folders, err := t.Folders(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for _, folder := range folders {
			columns = withFolder(columns, folder, first)
		}
		for i := range columns {
			hasKey := func(folder Folder) bool { return folder.Key == columns[i].Key }
			if columns[i].Lacking == "" && !slices.ContainsFunc(folders, hasKey) {
				columns[i].Lacking = file
			}
		}
		if first == "" {
			first = file
		}
		previous = parent(file)
	}
	return slices.DeleteFunc(t.withPruned(columns, first), func(column Column) bool {
		return !column.isListed && (column.isCommon || column.Lacking != "")
	}), nil
}

// withFolder adds a folder to the column of its key. If that is new, the earlier file lacks it.
func withFolder(columns []Column, folder Folder, earlierFile string) []Column {
	at := slices.IndexFunc(columns, func(column Column) bool { return column.Key == folder.Key })
	if at < 0 {
		at = len(columns)
		columns = append(columns, Column{Key: folder.Key, Lacking: earlierFile})
	}
	columns[at].add(folder)
	return columns
}

func (c *Column) add(folder Folder) {
	c.isListed = c.isListed || !folder.IsNamed
	c.isCommon = c.isCommon || folder.isCommon
	if folder.Value == "" {
		c.hasNulls = true
	} else {
		c.kinds |= kindOf(folder.Value)
	}
}

// HasGaps says that some files have no value.
func (c *Column) HasGaps() bool { return c.hasNulls || c.Lacking != "" }

// DType is the type that fits all the values that are not missing.
func (c *Column) DType() batch.DType {
	switch {
	case c.kinds != 0 && c.kinds.fits(batch.Int64):
		return batch.Int64
	case c.kinds != 0 && c.kinds.fits(batch.Float64):
		return batch.Float64
	default:
		return batch.String
	}
}

// Feature returns the column's inferred feature. Numbers with gaps become floats, as for CSV, since only NaN cannot
// be mistaken for a value.
func (c *Column) Feature() batch.Feature {
	feature := batch.Feature{Name: c.Key, DType: c.DType(), Partition: true}
	switch {
	case !c.HasGaps():
	case feature.DType != batch.String && c.kinds.fits(batch.Float64):
		feature.DType = batch.Float64
		feature.Default = [][]byte{
			binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN())),
		}
	case c.Lacking != "":
		feature.DType = batch.String
		feature.Default = [][]byte{{}}
	default:
		feature.DType = batch.String
	}
	return feature
}
