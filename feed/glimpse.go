package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/tfrecord"
)

// glimpsedRows are enough to tell a side file from data.
const glimpsedRows = 16

// A glimpse is the start of a file, by which it is compared with another.
type glimpse struct {
	*file
	size    int64
	kind    sidefile.Kind
	head    []byte
	isWhole bool
	// failure is why the file's form could not be found.
	failure error
}

// glimpse returns nil for a file that cannot be read at all.
func (r reader) glimpse(ctx context.Context, from *input, listed split.Split) *glimpse {
	opened, err := r.openHead(ctx, from, listed.Path, listed.Size, 2*headBytes)
	if opened == nil {
		return nil
	}
	opened.close()
	if _, isData := errors.AsType[*dataError](err); err != nil && !isData {
		return nil
	}
	found := newGlimpse(opened, listed.Size)
	found.failure = err
	return found
}

func newGlimpse(opened *openFile, size int64) *glimpse {
	return &glimpse{
		file:    opened.file,
		size:    size,
		kind:    sidefile.KindOf(opened.path),
		head:    opened.head,
		isWhole: opened.end != nil,
	}
}

func (g *glimpse) isEmpty() bool {
	text, isText := textOf(g.form)
	return len(g.head) == 0 || isText && text.Empty()
}

// rows gives the first few that lie wholly in the head.
func (g *glimpse) rows() (rows [][]byte) {
	var cutter framer = example.NewFramerAt(0)
	head := g.head
	if text, isText := textOf(g.form); isText {
		cutter, head = text.NewFramer(), head[min(text.Body(), len(head)):]
	}
	head = append(make([]byte, 0, len(head)+batch.Padding), head...)
	spans, _, _ := cutter.Frame(head, g.isWhole, nil) // damage is for the file's reader to report
	for _, span := range spans[:min(len(spans), glimpsedRows)] {
		rows = append(rows, head[span.Start:span.End])
	}
	return rows
}

// startsWithRecord lets one pass that is cut short, or whose length alone is damaged.
func (g *glimpse) startsWithRecord() bool {
	if _, err := tfrecord.RecordSize(g.head); err == nil {
		return true
	}
	size, _ := new(example.Framer).Skip(g.head, g.isWhole)
	return size > 0 && looksBinary(g.head)
}

// startsWithoutKeys is cheap enough for every file. It spots a message that only parses as an Example by chance.
func (g *glimpse) startsWithoutKeys() bool {
	size, err := tfrecord.RecordSize(g.head)
	return g.form == (recordForm{}) && err == nil && size <= len(g.head) && example.IsOtherMessage(g.head[:size])
}

// keys are those of the first records. It gives none for text, and for records that are not Examples.
func (g *glimpse) keys() (keys []string) {
	if _, isRecords := g.form.(recordForm); !isRecords {
		return nil
	}
	var seen example.Inference
	for _, record := range g.rows() {
		_ = seen.Add(record) // one that is refused has no keys
	}
	features, _ := seen.Features() // as above
	for _, feature := range features {
		keys = append(keys, feature.ExampleKey())
	}
	return keys
}

// names are the keys or, in lower case, the header's.
func (g *glimpse) names() []string {
	text, _ := textOf(g.form)
	names := g.keys()
	for _, column := range text.ByName() {
		names = append(names, strings.ToLower(strings.TrimSpace(column.Name)))
	}
	return slices.Sorted(slices.Values(names))
}

// hasHeaderOf shows that a file is data whatever its name is. One column could match by chance.
func (g *glimpse) hasHeaderOf(usual *glimpse) bool {
	text, _ := textOf(g.form)
	return len(text.ByName()) > 1 && slices.Equal(g.names(), usual.names())
}

// differenceFrom says how a file that could be opened for the features is unlike the usual one, if it is.
func (g *glimpse) differenceFrom(usual *glimpse, features []batch.Feature) error {
	if g.isEmpty() || usual.isEmpty() || usual.form == nil {
		return nil
	}
	var difference string
	if text, isText := textOf(g.form); isText {
		difference = g.textDifference(text, usual, features)
	} else {
		difference = g.recordDifference(usual, features)
	}
	if difference == "" {
		return nil
	}
	return fmt.Errorf("this file is unlike %s: %s", usual.path, difference)
}

const mixedFormats = "one is text and the other holds TFRecords"

func (g *glimpse) recordDifference(usual *glimpse, features []batch.Feature) string {
	_, usualIsText := textOf(usual.form)
	keys, usualNames := g.keys(), usual.names()
	isWanted := slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return slices.Contains(keys, feature.ExampleKey())
	})
	hasOtherMessages := slices.ContainsFunc(g.rows(), example.IsOtherMessage) ||
		g.kind != usual.kind && slices.ContainsFunc(g.rows(), example.IsMalformed)
	switch {
	case usualIsText && len(features) == 0:
		return mixedFormats
	case g.kind != usual.kind && !g.startsWithRecord():
		return "it holds no TFRecords"
	case len(keys) == 0 && hasOtherMessages && (usualIsText || len(usualNames) > 0):
		return "its records are not tf.train.Examples"
	case len(keys) == 0 || len(usualNames) == 0 || g.kind == usual.kind:
		return ""
	case g.kind.IsDoubtful && g.kind.Role != "" && !usual.kind.IsDoubtful:
		return "by its name it is " + g.kind.Role
	case g.kind.IsDoubtful && !slices.Equal(keys, usualNames),
		g.form == (recordForm{}) && !isWanted && shared(keys, usualNames) == 0:
		return fmt.Sprintf("its keys are %.40q, and not %.40q", few(keys), few(usualNames))
	default:
		return ""
	}
}

func (g *glimpse) textDifference(text csv.Form, usual *glimpse, features []batch.Feature) string {
	usualText, usualIsText := textOf(usual.form)
	names, usualNames, isInferring := g.names(), usual.names(), len(features) == 0
	hasOtherWidth := usualIsText && text.Columns() != usualText.Columns()
	hasOtherColumns := hasOtherWidth || !slices.Equal(names, usualNames)
	hasOtherSuffix := g.kind.Suffix != usual.kind.Suffix
	switch {
	case !usualIsText && isInferring:
		return mixedFormats
	case g.kind == usual.kind || g.hasHeaderOf(usual):
		return ""
	case looksBinary(g.head) && !looksBinary(usual.head):
		return "it is not text"
	case (hasOtherSuffix || g.kind.IsDoubtful) && mentions(g.head, usual.path) && !mentions(usual.head, usual.path):
		return "it lists that file, as a manifest or a checksum list does"
	case hasOtherColumns && len(names) > 0 && len(usualNames) > 0 &&
		(g.kind.IsDoubtful || isInferring && 2*shared(names, usualNames) < len(usualNames)):
		return fmt.Sprintf("its %d columns are %.40q, and not %.40q", text.Columns(), few(names), few(usualNames))
	case hasOtherWidth && isInferring && shared(names, usualNames) == 0:
		return fmt.Sprintf("it has %d columns, and not %d", text.Columns(), usualText.Columns())
	case usualIsText && (hasOtherSuffix || g.kind.IsDoubtful) && len(names) == 0 && len(g.rows()) > 0 &&
		!g.hasNumbers() && usual.hasNumberColumn():
		return "it has words where that one has numbers"
	case g.kind.IsDoubtful && !usual.kind.IsDoubtful && len(names) == 0 && len(g.rows()) > 0 &&
		(hasOtherWidth || g.isListOrSummary(text, usual)):
		return "its name suggests that it describes the data, and it has no header to show otherwise"
	default:
		return ""
	}
}

// isListOrSummary says that a file has one column, as a vocabulary does, or only a few rows, as statistics do.
func (g *glimpse) isListOrSummary(text csv.Form, usual *glimpse) bool {
	return text.Columns() == 1 || g.isWhole && len(g.rows()) < len(usual.rows())
}

// mentions passes over a name that is too short to be more than chance.
func mentions(head []byte, file string) bool {
	const shortest = 5
	name := path.Base(file)
	return len(name) >= shortest && strings.Trim(name, "0123456789.") != "" && bytes.Contains(head, []byte(name))
}

// hasNumberColumn says that some column of the first rows holds only numbers.
func (g *glimpse) hasNumberColumn() bool { return g.findsNumbers(g.rows()) }

// hasNumbers says that some cell does.
func (g *glimpse) hasNumbers() bool {
	return slices.ContainsFunc(g.rows(), func(row []byte) bool { return g.findsNumbers([][]byte{row}) })
}

func (g *glimpse) findsNumbers(rows [][]byte) bool {
	text, _ := textOf(g.form)
	var seen csv.Inference
	_ = seen.Start(text) // a first form is never refused
	for _, row := range rows {
		seen.Add(row)
	}
	features, _, err := seen.Features()
	return err != nil || slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return feature.DType != batch.String
	})
}

func shared(some, others []string) (count int) {
	for _, name := range some {
		if slices.Contains(others, name) {
			count++
		}
	}
	return count
}

func few(names []string) []string { return names[:min(len(names), 8)] }
