package scan

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/tfrecord"
)

// comparedRows is enough rows to tell a side file from data.
const comparedRows = 16

// A fileStart is the name and the head of a file, by which it is compared with another.
type fileStart struct {
	*File
	size    int64
	kind    sidefile.Kind
	head    []byte
	isWhole bool
	// failure is why the file's format could not be recognised.
	failure error
}

// readStart reads the start of a file. It returns nil for a file that cannot be read at all.
func (r *Reader) readStart(ctx context.Context, from *Input, listed unit.Unit) *fileStart {
	opened, err := r.openHead(ctx, from, Target{Path: listed.Path, Size: listed.Size, Expected: HeadOnly})
	if opened == nil {
		return nil
	}
	opened.Close()
	if err != nil && !IsDataError(err) {
		return nil
	}
	found := newFileStart(opened)
	found.failure = err
	return found
}

func newFileStart(opened *OpenFile) *fileStart {
	return &fileStart{
		File:    opened.File,
		size:    opened.listedSize,
		kind:    sidefile.KindOf(opened.Path),
		head:    opened.head,
		isWhole: opened.end != nil,
	}
}

func (s *fileStart) isEmpty() bool {
	text, isText := s.Text()
	return len(s.head) == 0 || isText && text.Empty()
}

// rows returns the first few rows that lie wholly in the head.
func (s *fileStart) rows() (rows [][]byte) {
	var framing framer = example.NewFramerAt(0)
	head := s.head
	if text, isText := s.Text(); isText {
		framing, head = text.NewFramer(), head[min(text.BodyOffset, len(head)):]
	}
	head = append(make([]byte, 0, len(head)+batch.Padding), head...)
	spans, _, _ := framing.Frame(head, s.isWhole, nil) // damage is for the file's reader to report
	for _, span := range spans[:min(len(spans), comparedRows)] {
		rows = append(rows, head[span.Start:span.End])
	}
	return rows
}

// startsWithRecord says whether the file starts with a TFRecord, even one that is cut short or whose length alone
// is damaged.
func (s *fileStart) startsWithRecord() bool {
	if _, err := tfrecord.RecordSize(s.head); err == nil {
		return true
	}
	size, _ := new(example.Framer).Skip(s.head, s.isWhole)
	return size > 0 && looksBinary(s.head)
}

// startsWithoutKeys spots a first record that parses as an Example only by chance. It is cheap enough for every
// file.
func (s *fileStart) startsWithoutKeys() bool {
	size, err := tfrecord.RecordSize(s.head)
	return s.format == (recordFormat{}) && err == nil && size <= len(s.head) && example.IsOtherMessage(s.head[:size])
}

// keys returns the keys of the first Examples. It returns none for text, and for records that are not Examples.
func (s *fileStart) keys() (keys []string) {
	if _, isRecords := s.format.(recordFormat); !isRecords {
		return nil
	}
	var seen example.Inference
	for _, record := range s.rows() {
		_ = seen.Add(record) // one that is refused has no keys
	}
	features, _ := seen.Features() // so has an inference that fails
	for _, feature := range features {
		keys = append(keys, feature.ExampleKey())
	}
	return keys
}

// names returns the Examples' keys, or the header's names in lower case, sorted.
func (s *fileStart) names() []string {
	text, _ := s.Text()
	names := s.keys()
	for _, column := range text.ByName() {
		names = append(names, strings.ToLower(strings.TrimSpace(column.Name)))
	}
	return slices.Sorted(slices.Values(names))
}

// hasHeaderOf shows that a file is data whatever its name is. It takes two columns, since one could match by
// chance.
func (s *fileStart) hasHeaderOf(typical *fileStart) bool {
	text, _ := s.Text()
	return len(text.ByName()) > 1 && slices.Equal(s.names(), typical.names())
}

// differenceFrom says how a file that could be opened for the features is unlike the typical file. It returns nil
// if they are alike.
func (s *fileStart) differenceFrom(typical *fileStart, features []batch.Feature) error {
	if s.isEmpty() || typical.isEmpty() || typical.format == nil {
		return nil
	}
	var difference string
	if text, isText := s.Text(); isText {
		difference = s.textDifference(text, typical, features)
	} else {
		difference = s.recordDifference(typical, features)
	}
	if difference == "" {
		return nil
	}
	return fmt.Errorf("this file is unlike %s: %s", typical.Path, difference)
}

const mixedFormats = "one is text and the other holds TFRecords"

func (s *fileStart) recordDifference(typical *fileStart, features []batch.Feature) string {
	_, typicalIsText := typical.Text()
	keys, typicalNames := s.keys(), typical.names()
	isWanted := slices.ContainsFunc(features, func(feature batch.Feature) bool {
		return slices.Contains(keys, feature.ExampleKey())
	})
	hasOtherMessages := slices.ContainsFunc(s.rows(), example.IsOtherMessage) ||
		s.kind != typical.kind && slices.ContainsFunc(s.rows(), example.IsMalformed)
	switch {
	case typicalIsText && len(features) == 0:
		return mixedFormats
	case s.kind != typical.kind && !s.startsWithRecord():
		return "it holds no TFRecords"
	case len(keys) == 0 && hasOtherMessages && (typicalIsText || len(typicalNames) > 0):
		return "its records are not tf.train.Examples"
	case len(keys) == 0 || len(typicalNames) == 0 || s.kind == typical.kind:
		return ""
	case s.kind.IsDoubtful && s.kind.Role != "" && !typical.kind.IsDoubtful:
		return "by its name it is " + s.kind.Role
	case s.kind.IsDoubtful && !slices.Equal(keys, typicalNames),
		s.format == (recordFormat{}) && !isWanted && countCommon(keys, typicalNames) == 0:
		return fmt.Sprintf("its keys are %.40q, and not %.40q", firstFew(keys), firstFew(typicalNames))
	default:
		return ""
	}
}

func (s *fileStart) textDifference(text csv.Format, typical *fileStart, features []batch.Feature) string {
	typicalText, typicalIsText := typical.Text()
	names, typicalNames, isInferring := s.names(), typical.names(), len(features) == 0
	hasOtherWidth := typicalIsText && text.Columns != typicalText.Columns
	hasOtherColumns := hasOtherWidth || !slices.Equal(names, typicalNames)
	hasOtherSuffix := s.kind.Suffix != typical.kind.Suffix
	switch {
	case !typicalIsText && isInferring:
		return mixedFormats
	case s.kind == typical.kind || s.hasHeaderOf(typical):
		return ""
	case looksBinary(s.head) && !looksBinary(typical.head):
		return "it is not text"
	case (hasOtherSuffix || s.kind.IsDoubtful) && mentions(s.head, typical.Path) &&
		!mentions(typical.head, typical.Path):
		return "it lists that file, as a manifest or a checksum list does"
	case hasOtherColumns && len(names) > 0 && len(typicalNames) > 0 &&
		(s.kind.IsDoubtful || isInferring && 2*countCommon(names, typicalNames) < len(typicalNames)):
		return fmt.Sprintf("its %d columns are %.40q, and not %.40q",
			text.Columns, firstFew(names), firstFew(typicalNames))
	case hasOtherWidth && isInferring && countCommon(names, typicalNames) == 0:
		return fmt.Sprintf("it has %d columns, and not %d", text.Columns, typicalText.Columns)
	case typicalIsText && (hasOtherSuffix || s.kind.IsDoubtful) && len(names) == 0 && len(s.rows()) > 0 &&
		!s.hasNumbers() && typical.hasNumberColumn():
		return "it has words where that one has numbers"
	case s.kind.IsDoubtful && !typical.kind.IsDoubtful && len(names) == 0 && len(s.rows()) > 0 &&
		(hasOtherWidth || s.isListOrSummary(text, typical)):
		return "its name suggests that it describes the data, and it has no header to show otherwise"
	default:
		return ""
	}
}

// isListOrSummary says that a file has one column, as a vocabulary does, or only a few rows, as statistics do.
func (s *fileStart) isListOrSummary(text csv.Format, typical *fileStart) bool {
	return text.Columns == 1 || s.isWhole && len(s.rows()) < len(typical.rows())
}

// mentions says whether head has the file's name in it. It ignores a name that is short enough to be there by
// chance.
func mentions(head []byte, file string) bool {
	const shortest = 5
	name := path.Base(file)
	return len(name) >= shortest && strings.Trim(name, "0123456789.") != "" && bytes.Contains(head, []byte(name))
}

// hasNumberColumn says that some column of the first rows holds only numbers.
func (s *fileStart) hasNumberColumn() bool { return s.findsNumbers(s.rows()) }

// hasNumbers says that some cell of the first rows holds a number.
func (s *fileStart) hasNumbers() bool {
	return slices.ContainsFunc(s.rows(), func(row []byte) bool { return s.findsNumbers([][]byte{row}) })
}

func (s *fileStart) findsNumbers(rows [][]byte) bool {
	text, _ := s.Text()
	var seen detect.Inference
	_ = seen.Start(text) // the first file is never refused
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
