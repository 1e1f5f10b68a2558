package detect

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
)

// Keys returns none, since rows of text have no names of their own.
func (Layout) Keys(*format.Start) []string { return nil }

// IsOtherData returns false, since only a comparison with other text could tell.
func (Layout) IsOtherData([]byte) bool { return false }

// Difference implements [format.Records].
func (l Layout) Difference(own, typical *format.Start, features []batch.Feature) string {
	typicalText, typicalIsText := typical.Layout.(Layout)
	names, typicalNames, isInferring := own.Names(), typical.Names(), len(features) == 0
	hasOtherWidth := typicalIsText && l.Columns != typicalText.Columns
	hasOtherColumns := hasOtherWidth || !slices.Equal(names, typicalNames)
	hasOtherSuffix := own.Kind.Suffix != typical.Kind.Suffix
	switch {
	case !typicalIsText && isInferring:
		return format.Mixed(own.Format, typical.Format)
	case own.Kind == typical.Kind || own.HasHeaderOf(typical):
		return ""
	case format.LooksBinary(own.Head) && !format.LooksBinary(typical.Head):
		return "it is not text"
	case (hasOtherSuffix || own.Kind.IsDoubtful) && mentions(own.Head, typical.Path) &&
		!mentions(typical.Head, typical.Path):
		return "it lists that file, as a manifest or a checksum list does"
	case hasOtherColumns && len(names) > 0 && len(typicalNames) > 0 &&
		(own.Kind.IsDoubtful || isInferring && 2*format.CountCommon(names, typicalNames) < len(typicalNames)):
		return fmt.Sprintf("its %d columns are %.40q, and not %.40q",
			l.Columns, format.FirstFew(names), format.FirstFew(typicalNames))
	case hasOtherWidth && isInferring && format.CountCommon(names, typicalNames) == 0:
		return fmt.Sprintf("it has %d columns, and not %d", l.Columns, typicalText.Columns)
	case typicalIsText && (hasOtherSuffix || own.Kind.IsDoubtful) && len(names) == 0 && len(own.Rows()) > 0 &&
		!l.hasNumbers(own.Rows()) && typicalText.hasNumberColumn(typical.Rows()):
		return "it has words where that one has numbers"
	case own.Kind.IsDoubtful && !typical.Kind.IsDoubtful && len(names) == 0 && len(own.Rows()) > 0 &&
		(hasOtherWidth || l.isListOrSummary(own, typical)):
		return "its name suggests that it describes the data, and it has no header to show otherwise"
	default:
		return ""
	}
}

// isListOrSummary says that a file has one column, as a vocabulary does, or only a few rows, as statistics do.
func (l Layout) isListOrSummary(own, typical *format.Start) bool {
	return l.Columns == 1 || own.IsWhole && len(own.Rows()) < len(typical.Rows())
}

// mentions says whether head has the file's name in it. It ignores a name that is short enough to be there by
// chance.
func mentions(head []byte, file string) bool {
	const shortest = 5
	name := path.Base(file)
	return len(name) >= shortest && strings.Trim(name, "0123456789.") != "" && bytes.Contains(head, []byte(name))
}

// hasNumbers says that some cell of the rows holds a number.
func (l Layout) hasNumbers(rows [][]byte) bool {
	return slices.ContainsFunc(rows, func(row []byte) bool { return l.hasNumberColumn([][]byte{row}) })
}

// hasNumberColumn says that some column of the rows holds only numbers.
func (l Layout) hasNumberColumn(rows [][]byte) bool {
	var seen Inference
	_ = seen.Start(l.Format) // the first file is never refused
	for _, row := range rows {
		seen.Add(row)
	}
	features, _, err := seen.Features()
	return err != nil || slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return feature.DType != batch.String
	})
}
