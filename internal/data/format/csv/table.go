package csv

import (
	"bytes"
	"math"
	"math/bits"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

const (
	// maxTableBytes keeps a run of rows, and the places of its cells, in the cache.
	maxTableBytes, maxTableColumns = 64 << 10, 1 << 10
	// pausedRuns is how many runs are left to Decode after one whose cells could not be found.
	pausedRuns = 15
	// minTransposed is the fewest columns that are faster to store together.
	minTransposed           = 8
	maxColumnsBesideStrings = batch.MaxTextColumns
)

// A tableDecoder is for features that each have one column or a few. It takes a run of rows as one text, and goes
// down each column in turn, so that cells are read side by side and stored next to each other.
type tableDecoder struct {
	*decoder
	runIndex
	pause int
	// features are as the decoder was given them, so a transformer is one that it may apply.
	features []batch.Feature
	// inText has each feature's transforms, if they can take its strings where they lie.
	inText []batch.TextTransform
	// singlesFrom counts, for each step of strings, those from it on that are single strings without a transform.
	singlesFrom []int
	// These describe the text.
	mayHoldNulls, mayHoldCode bool

	strings      batch.StringRun
	cellsInText  batch.TextInput
	matrix       [][]byte
	integers     [batch.RunRows]int32
	before, ends [batch.RunRows]uint32
	floatColumn  [batch.RunRows + kernel.Slack]float32
	doubleColumn [batch.RunRows + kernel.Slack]float64
}

// isTable says whether a tableDecoder can decode these features, and would be faster. Long rows of numbers are faster
// a row at a time, unless strings stand among them.
func (d *decoder) isTable() bool {
	widest := minSmallColumns - 1
	if slices.ContainsFunc(d.groups, func(g group) bool { return g.dtype == batch.String }) {
		widest = maxColumnsBesideStrings
	}
	return d.index.marks.Delimiter != 0 && d.Columns <= maxTableColumns &&
		!slices.ContainsFunc(d.groups, func(g group) bool {
			return g.dtype == 0 || slices.ContainsFunc(g.steps, func(s step) bool { return s.count > widest })
		})
}

func newTableDecoder(rows *decoder, features []batch.Feature) *tableDecoder {
	t := &tableDecoder{decoder: rows, features: features, inText: make([]batch.TextTransform, len(features))}
	for i := range features {
		if t.transformsRuns(i) {
			t.inText[i] = features[i].Transformer.InText()
		}
	}
	if at := slices.IndexFunc(t.groups, func(g group) bool { return g.dtype == batch.String }); at >= 0 {
		steps := t.groups[at].steps
		t.singlesFrom = make([]int, len(steps)+1)
		for i, each := range slices.Backward(steps) {
			if each.width == 1 && features[each.Feature].Transformer == nil {
				t.singlesFrom[i] = t.singlesFrom[i+1] + 1
			}
		}
	}
	return t
}

func (t *tableDecoder) DecodeRun(run *batch.Run, into *batch.Builder, first int) bool {
	if t.pause > 0 {
		t.pause--
		return false
	}
	defer func() { t.text, t.cellsInText.Text = nil, nil }() // or they would keep a block alive
	t.isTextValid = t.find(&t.Format, t.index.marks, run)
	if !t.isTextValid {
		t.pause = pausedRuns
		return false
	}
	t.mayHoldNulls = t.Family == HiveFamily && bytes.IndexByte(t.text, HiveNull[0]) >= 0
	t.mayHoldCode = t.IsInferred && kernel.MayHoldCode(t.text[kernel.Lead:])
	into.RequireRow(first + batch.RunRows - 1)
	if t.batch != into.Batch {
		t.route(into)
	}
	for g := range t.groups {
		if !t.decodeGroup(&t.groups[g], run, into, first) {
			return false
		}
	}
	return true
}

func (t *tableDecoder) decodeGroup(group *group, run *batch.Run, into *batch.Builder, first int) (isTaken bool) {
	for i, route := 0, 0; i < len(group.steps); {
		if group.dtype == batch.String && t.singlesFrom[i] > 0 && !t.mayHoldNulls {
			all := kernel.Column{Places: t.places, Stride: t.Columns}
			served := kernel.TinyStringColumns(t.text, all, group.routes[route:][:t.singlesFrom[i]], first)
			i, route = i+served, route+served
			if i == len(group.steps) {
				break
			}
		}
		step := &group.steps[i]
		routes, out := group.routes[min(route, len(group.routes)):], &into.Columns[step.Feature]
		i, route = i+1, route+step.count
		// To Spark, only an empty cell without quotes is missing.
		needsQuotes := t.hasQuotes && t.Family == SparkFamily && len(out.Default) > 0
		if t.inText[step.Feature] != nil && !t.mayHoldNulls && !needsQuotes && group.needsRecheck == nil {
			t.transformInText(step, out, first)
			continue
		}
		if group.dtype == batch.Int32 && group.needsRecheck == nil && step.count >= minTransposed &&
			t.integerMatrix(step, routes, out, first) {
			continue
		}
		for offset := range step.count {
			cells := kernel.Column{Places: t.places[step.Column+offset:], Stride: t.Columns}
			index := first*step.width + step.Element + offset
			var declined uint32
			var isCanonical bool
			switch group.dtype {
			case batch.String:
				declined = t.stringColumn(step, cells, routes[offset].Size, out, index)
			case batch.Float32:
				declined, isCanonical = floatColumn(t, cells, t.floatColumn[:batch.RunRows], out, index, step.width)
			case batch.Float64:
				declined, isCanonical = floatColumn(t, cells, t.doubleColumn[:batch.RunRows], out, index, step.width)
			default:
				declined, isCanonical = t.integerColumn(cells, routes[offset].ShortGap(), out, index, step.width)
			}
			if group.needsRecheck != nil &&
				(group.holdsBools || t.mayHoldCode && !isCanonical && kernel.ColumnMayHoldCode(t.text, cells)) {
				declined |= t.pick(cells, group.needsRecheck)
			}
			if declined != 0 && !t.decodeDeclined(declined, run, step.Column+offset, into, out, index, step.width) {
				return false
			}
			if group.dtype == batch.String {
				t.storeStrings(step, out, first, step.Element+offset, declined)
			}
		}
	}
	return true
}

// stringColumn stores single strings in their column, and any others in t.strings.
func (t *tableDecoder) stringColumn(
	of *step, cells kernel.Column, least uint32, out *batch.Column, index int,
) (declined uint32) {
	strings := &t.strings
	if of.width == 1 && !t.transformsRuns(of.Feature) {
		strings = out.RunOfStrings(index)
	}
	declined = kernel.StringColumn(t.text, cells, least, strings)
	if t.mayHoldNulls {
		declined |= t.pick(cells, isHiveNull)
	}
	return declined
}

func (t *tableDecoder) transformsRuns(feature int) bool {
	transformer := t.features[feature].Transformer
	return transformer != nil && !transformer.MayFail()
}

// transformInText saves copying a step's strings, of which only the results are wanted.
func (t *tableDecoder) transformInText(of *step, out *batch.Column, first int) {
	results := batch.View[int64](out.Results(first, first+batch.RunRows))[first*of.width+of.Element:]
	takesDefault := len(out.Default) > 0 && t.isMissingString(nil, nil)
	in := &t.cellsInText
	in.Text, in.Columns, in.Empty = t.text, of.count, nil
	if len(out.Default) > 1 {
		in.Columns = 1
	}
	for offset := 0; offset < of.count; offset += in.Columns {
		in.Cells = kernel.Column{Places: t.places[of.Column+offset:], Stride: t.Columns}
		if takesDefault {
			in.Empty = out.Default[min(of.Element+offset, len(out.Default)-1)]
		}
		t.inText[of.Feature](results[offset:], of.width, in)
	}
}

// storeStrings passes on one element of a run's rows from t.strings. The declined ones are in their column already.
func (t *tableDecoder) storeStrings(of *step, out *batch.Column, first, element int, declined uint32) {
	transforms, index := t.transformsRuns(of.Feature), first*of.width+element
	if of.width == 1 && !transforms {
		return
	}
	for ; declined != 0; declined &= declined - 1 {
		row := bits.TrailingZeros32(declined)
		out.CopyToRun(&t.strings, row, index+row*of.width)
	}
	if transforms {
		out.TransformRun(first, element, &t.strings)
	} else {
		out.SetRun(index, &t.strings)
	}
}

// pick sets a bit for each row whose cell a kernel may have been wrong to take.
func (t *tableDecoder) pick(cells kernel.Column, picks func(cell []byte) bool) (rows uint32) {
	for row := range batch.RunRows {
		if start, end := cells.Cell(row); picks(t.text[start:end]) {
			rows |= 1 << row
		}
	}
	return rows
}

// decodeDeclined passes the declined cells to the general code, as they are written. Only a long string that has lost
// its quotes is taken from the text, which saves unquoting it again.
func (t *tableDecoder) decodeDeclined(
	declined uint32, run *batch.Run, column int, into *batch.Builder, out *batch.Column, index, width int,
) bool {
	cells := kernel.Column{Places: t.places[column:], Stride: t.Columns}
	for ; declined != 0; declined &= declined - 1 {
		row := bits.TrailingZeros32(declined)
		start, end := cells.Cell(row)
		if t.hasQuotes && out.DType == batch.String && end-start > kernel.MaxShortString {
			into.CopyString(out, index+row*width, t.text[start:end])
		} else if t.decodeCell(t.asWritten(run, row, column), into, out, index+row*width) != nil {
			return false
		}
	}
	return true
}

// integerMatrix stores a step's columns of int32s together. It fails if any cell is not plain.
func (t *tableDecoder) integerMatrix(of *step, routes []kernel.Route, out *batch.Column, first int) bool {
	for len(t.matrix) < of.count {
		t.matrix = append(t.matrix, make([]byte, 4*batch.RunRows))
	}
	cells := kernel.Column{Places: t.places[of.Column:], Stride: t.Columns}
	for offset, column := range t.matrix[:of.count] {
		values := (*[batch.RunRows]int32)(batch.View[int32](column))
		hasDeclined, _ := kernel.IntegerColumn(t.text, cells.Beside(offset), routes[offset].ShortGap(), values)
		if hasDeclined {
			return false
		}
	}
	kernel.Interleave(out.Data[4*(first*of.width+of.Element):], 4*of.width, t.matrix[:of.count], 4)
	return true
}

// integerColumn and floatColumn set a bit for each row that they decline. A column is canonical if it has only short
// integers, each in the one way in which a program would write it.
func (t *tableDecoder) integerColumn(
	cells kernel.Column, gap int32, out *batch.Column, index, width int,
) (declined uint32, isCanonical bool) {
	values, isInPlace := &t.integers, out.DType == batch.Int32 && width == 1
	if isInPlace {
		values = (*[batch.RunRows]int32)(batch.Elements[int32](out)[index:])
	}
	switch hasDeclined, hasOddZero := kernel.IntegerColumn(t.text, cells, gap, values); {
	case !hasDeclined && isInPlace:
		return 0, !hasOddZero
	case !hasDeclined && out.DType == batch.Int64:
		storeColumn(batch.Elements[int64](out)[index:], width, values)
		return 0, !hasOddZero
	case !hasDeclined && out.DType == batch.Int32:
		storeColumn(batch.Elements[int32](out)[index:], width, values)
		return 0, !hasOddZero
	}
	least, greatest := out.DType.Range()
	for row, short := range values {
		value, ok := int64(short), true
		if short == kernel.Declined {
			start, end := cells.Cell(row)
			value, ok = kernel.Integer(t.text[start:end])
		}
		if ok && least <= value && value <= greatest {
			out.SetInt(index+row*width, value)
		} else {
			declined |= 1 << row
		}
	}
	return declined, false
}

func storeColumn[T int32 | int64](out []T, width int, values *[batch.RunRows]int32) {
	for row, value := range values {
		out[row*width] = T(value)
	}
}

func floatColumn[T float32 | float64](
	t *tableDecoder, cells kernel.Column, scratch []T, out *batch.Column, index, width int,
) (declined uint32, isCanonical bool) {
	values := batch.Elements[T](out)[index:]
	if wholeFloatColumn(t, cells, out, values, width) {
		return 0, true
	}
	// Gaps are left out first, so that they cost the kernel nothing.
	var rows [batch.RunRows]uint8
	count := 0
	for row := range batch.RunRows {
		start, end := cells.Cell(row)
		t.before[count], t.ends[count], rows[count] = start-1, end, uint8(row)
		if start != end || len(out.Default) != 1 {
			count++
		}
	}
	for row := 0; row < batch.RunRows && count < batch.RunRows; row++ {
		values[row*width] = batch.DefaultOf[T](out)
	}
	hasDeclined := kernel.Floats(t.text, kernel.Cells{Before: t.before[:], Ends: t.ends[:]}, t.point, scratch[:count])
	hasDeclined = t.IsInferred && declineWide(scratch[:count]) || hasDeclined
	for i, value := range scratch[:count] {
		values[int(rows[i])*width] = value
		if hasDeclined && math.IsNaN(float64(value)) {
			declined |= 1 << rows[i]
		}
	}
	return declined, false
}

// wholeFloatColumn takes a canonical column, which is several times faster. Counts with gaps are read as floats.
func wholeFloatColumn[T float32 | float64](
	t *tableDecoder, cells kernel.Column, out *batch.Column, values []T, width int,
) (isTaken bool) {
	start, end := cells.Cell(0)
	if _, isInteger := kernel.Integer(t.text[start:end]); !isInteger && start != end {
		return false
	}
	gap, fallback := int32(kernel.Declined), T(0)
	if len(out.Default) == 1 {
		gap, fallback = kernel.Gap, batch.DefaultOf[T](out)
	}
	if hasDeclined, hasOddZero := kernel.IntegerColumn(t.text, cells, gap, &t.integers); hasDeclined || hasOddZero {
		return false
	}
	if width == 1 {
		kernel.ColumnToFloats((*[batch.RunRows]T)(values), &t.integers, fallback)
		return true
	}
	var column [batch.RunRows]T
	kernel.ColumnToFloats(&column, &t.integers, fallback)
	for row, value := range column {
		values[row*width] = value
	}
	return true
}
