package scan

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

// comparedRows are enough to tell a side file from data.
const comparedRows = 16

// A fileStart is the start of a file, by which it is compared with another.
type fileStart struct {
	*File
	size    int64
	kind    sidefile.Kind
	head    []byte
	isWhole bool
	// failure is why the file's form could not be found.
	failure error
}

// readStart returns nil for a file that cannot be read at all.
func (r Reader) readStart(ctx context.Context, from *Input, listed split.Split) *fileStart {
	opened, err := r.openHead(ctx, from, listed.Path, listed.Size, 2*headBytes)
	if opened == nil {
		return nil
	}
	opened.Close()
	if _, isData := errors.AsType[*DataError](err); err != nil && !isData {
		return nil
	}
	found := newFileStart(opened, listed.Size)
	found.failure = err
	return found
}

func newFileStart(opened *OpenFile, size int64) *fileStart {
	return &fileStart{
		File:    opened.File,
		size:    size,
		kind:    sidefile.KindOf(opened.Path),
		head:    opened.head,
		isWhole: opened.end != nil,
	}
}

func (g *fileStart) isEmpty() bool {
	text, isText := textOf(g.form)
	return len(g.head) == 0 || isText && text.Empty()
}

// rows gives the first few that lie wholly in the head.
func (g *fileStart) rows() (rows [][]byte) {
	var framing framer = example.NewFramerAt(0)
	head := g.head
	if text, isText := textOf(g.form); isText {
		framing, head = text.NewFramer(), head[min(text.Body(), len(head)):]
	}
	head = append(make([]byte, 0, len(head)+batch.Padding), head...)
	spans, _, _ := framing.Frame(head, g.isWhole, nil) // damage is for the file's reader to report
	for _, span := range spans[:min(len(spans), comparedRows)] {
		rows = append(rows, head[span.Start:span.End])
	}
	return rows
}

// startsWithRecord lets one pass that is cut short, or whose length alone is damaged.
func (g *fileStart) startsWithRecord() bool {
	if _, err := tfrecord.RecordSize(g.head); err == nil {
		return true
	}
	size, _ := new(example.Framer).Skip(g.head, g.isWhole)
	return size > 0 && looksBinary(g.head)
}

// startsWithoutKeys is cheap enough for every file. It spots a message that only parses as an Example by chance.
func (g *fileStart) startsWithoutKeys() bool {
	size, err := tfrecord.RecordSize(g.head)
	return g.form == (recordForm{}) && err == nil && size <= len(g.head) && example.IsOtherMessage(g.head[:size])
}

// keys are those of the first records. It gives none for text, and for records that are not Examples.
func (g *fileStart) keys() (keys []string) {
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
func (g *fileStart) names() []string {
	text, _ := textOf(g.form)
	names := g.keys()
	for _, column := range text.ByName() {
		names = append(names, strings.ToLower(strings.TrimSpace(column.Name)))
	}
	return slices.Sorted(slices.Values(names))
}

// hasHeaderOf shows that a file is data whatever its name is. One column could match by chance.
func (g *fileStart) hasHeaderOf(typical *fileStart) bool {
	text, _ := textOf(g.form)
	return len(text.ByName()) > 1 && slices.Equal(g.names(), typical.names())
}

// differenceFrom says how a file that could be opened for the features is unlike the usual one, if it is.
func (g *fileStart) differenceFrom(typical *fileStart, features []batch.Feature) error {
	if g.isEmpty() || typical.isEmpty() || typical.form == nil {
		return nil
	}
	var difference string
	if text, isText := textOf(g.form); isText {
		difference = g.textDifference(text, typical, features)
	} else {
		difference = g.recordDifference(typical, features)
	}
	if difference == "" {
		return nil
	}
	return fmt.Errorf("this file is unlike %s: %s", typical.Path, difference)
}

const mixedFormats = "one is text and the other holds TFRecords"

func (g *fileStart) recordDifference(typical *fileStart, features []batch.Feature) string {
	_, usualIsText := textOf(typical.form)
	keys, usualNames := g.keys(), typical.names()
	isWanted := slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return slices.Contains(keys, feature.ExampleKey())
	})
	hasOtherMessages := slices.ContainsFunc(g.rows(), example.IsOtherMessage) ||
		g.kind != typical.kind && slices.ContainsFunc(g.rows(), example.IsMalformed)
	switch {
	case usualIsText && len(features) == 0:
		return mixedFormats
	case g.kind != typical.kind && !g.startsWithRecord():
		return "it holds no TFRecords"
	case len(keys) == 0 && hasOtherMessages && (usualIsText || len(usualNames) > 0):
		return "its records are not tf.train.Examples"
	case len(keys) == 0 || len(usualNames) == 0 || g.kind == typical.kind:
		return ""
	case g.kind.IsDoubtful && g.kind.Role != "" && !typical.kind.IsDoubtful:
		return "by its name it is " + g.kind.Role
	case g.kind.IsDoubtful && !slices.Equal(keys, usualNames),
		g.form == (recordForm{}) && !isWanted && countCommon(keys, usualNames) == 0:
		return fmt.Sprintf("its keys are %.40q, and not %.40q", firstFew(keys), firstFew(usualNames))
	default:
		return ""
	}
}

func (g *fileStart) textDifference(text csv.Form, typical *fileStart, features []batch.Feature) string {
	usualText, usualIsText := textOf(typical.form)
	names, usualNames, isInferring := g.names(), typical.names(), len(features) == 0
	hasOtherWidth := usualIsText && text.Columns() != usualText.Columns()
	hasOtherColumns := hasOtherWidth || !slices.Equal(names, usualNames)
	hasOtherSuffix := g.kind.Suffix != typical.kind.Suffix
	switch {
	case !usualIsText && isInferring:
		return mixedFormats
	case g.kind == typical.kind || g.hasHeaderOf(typical):
		return ""
	case looksBinary(g.head) && !looksBinary(typical.head):
		return "it is not text"
	case (hasOtherSuffix || g.kind.IsDoubtful) && mentions(g.head, typical.Path) && !mentions(typical.head, typical.Path):
		return "it lists that file, as a manifest or a checksum list does"
	case hasOtherColumns && len(names) > 0 && len(usualNames) > 0 &&
		(g.kind.IsDoubtful || isInferring && 2*countCommon(names, usualNames) < len(usualNames)):
		return fmt.Sprintf("its %d columns are %.40q, and not %.40q", text.Columns(), firstFew(names), firstFew(usualNames))
	case hasOtherWidth && isInferring && countCommon(names, usualNames) == 0:
		return fmt.Sprintf("it has %d columns, and not %d", text.Columns(), usualText.Columns())
	case usualIsText && (hasOtherSuffix || g.kind.IsDoubtful) && len(names) == 0 && len(g.rows()) > 0 &&
		!g.hasNumbers() && typical.hasNumberColumn():
		return "it has words where that one has numbers"
	case g.kind.IsDoubtful && !typical.kind.IsDoubtful && len(names) == 0 && len(g.rows()) > 0 &&
		(hasOtherWidth || g.isListOrSummary(text, typical)):
		return "its name suggests that it describes the data, and it has no header to show otherwise"
	default:
		return ""
	}
}

// isListOrSummary says that a file has one column, as a vocabulary does, or only a few rows, as statistics do.
func (g *fileStart) isListOrSummary(text csv.Form, typical *fileStart) bool {
	return text.Columns() == 1 || g.isWhole && len(g.rows()) < len(typical.rows())
}

// mentions passes over a name that is too short to be more than chance.
func mentions(head []byte, file string) bool {
	const shortest = 5
	name := path.Base(file)
	return len(name) >= shortest && strings.Trim(name, "0123456789.") != "" && bytes.Contains(head, []byte(name))
}

// hasNumberColumn says that some column of the first rows holds only numbers.
func (g *fileStart) hasNumberColumn() bool { return g.findsNumbers(g.rows()) }

// hasNumbers says that some cell does.
func (g *fileStart) hasNumbers() bool {
	return slices.ContainsFunc(g.rows(), func(row []byte) bool { return g.findsNumbers([][]byte{row}) })
}

func (g *fileStart) findsNumbers(rows [][]byte) bool {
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

func countCommon(some, others []string) (count int) {
	for _, name := range some {
		if slices.Contains(others, name) {
			count++
		}
	}
	return count
}

func firstFew(names []string) []string { return names[:min(len(names), 8)] }
