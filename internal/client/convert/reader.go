package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Records reads files in order, a stretch at a time. Each reading of the same files gives the same
// records, since neither their form nor which of them are bad depends on any features.
type Records struct {
	reader Reader
	from   *Input
	files  []storage.Info
	// named are the first CSV file's columns, whose names may settle what another leaves in doubt.
	named []batch.Feature
	first *File

	source BlockSource
	sieve  *BadRowFilter
}

// A Stretch is neighbouring records of one file.
type Stretch struct {
	block *Block
	spans []batch.Span
}

// Records starts to read some of the files of the inspector's paths. Partitions are the features
// that their key=value folders are to give.
func (i Inspector) Records(files []storage.Info, partitions []batch.Feature) *Records {
	return &Records{
		reader: i.reader(nil, newNotices(i.Warn)).excusingAlone(),
		from:   newInput(i.Paths, partitions, false),
		files:  files,
	}
}

// Next returns an empty stretch only at the end.
func (r *Records) Next(ctx context.Context) (Stretch, error) {
	for r.source != nil || len(r.files) > 0 {
		if r.source == nil {
			if err := r.openNext(ctx); err != nil {
				return Stretch{}, err
			}
		}
		next, err := r.source.Next()
		if next == nil {
			r.Close()
		} else if r.sieve != nil {
			err = r.sieve.Filter(next)
		}
		if err == nil && next != nil && next.Bad.Count > 0 {
			err = r.reader.onBad(ctx, next.Bad)
		}
		if err != nil {
			return Stretch{}, err
		}
		if next != nil && len(next.Spans) > 0 {
			return Stretch{next, next.Spans}, nil
		}
	}
	return Stretch{}, nil
}

func (r *Records) openNext(ctx context.Context) error {
	stored := r.files[0]
	opened, err := r.reader.Open(ctx, r.from.WithFeatures(nil), stored.Path, stored.Size, 0)
	if IsSideFile(err) {
		return err
	}
	_, isData := errors.AsType[*DataError](err)
	if isData && r.first == nil {
		r.named = r.namesAhead(ctx)
	}
	if len(r.named) > 0 && (isData || err == nil && lacksHeader(opened.File)) {
		if byName, failure := r.reader.Open(ctx, r.from.WithFeatures(r.named), stored.Path, stored.Size, 0); failure == nil {
			if err == nil {
				opened.Close()
			}
			opened, err = byName, nil
		}
	}
	if err != nil { // a side file may be why, and that error has a glob
		return cmp.Or(r.reader.RefuseSideFile(ctx, r.from.WithFeatures(r.named), split.Whole(stored.Path, stored.Size)), err)
	}
	rows := opened.scan(r.reader, stored.Size)
	rows.skipsDamage = r.reader.spec.MaxBadRows > 0
	r.files, r.source, r.sieve = r.files[1:], fileSource{rows, opened}, nil

	text, isText := textOf(opened.form)
	if isText && text.Empty() {
		return nil
	}
	if r.first == nil {
		r.first, r.named = opened.File, text.ByName()
	}
	if _, firstIsText := textOf(r.first.form); isText != firstIsText && len(opened.head) > 0 {
		return fmt.Errorf("of %s and %s, one is text and the other holds TFRecords; give paths that match one kind",
			r.first.Path, stored.Path)
	}
	if rows.skipsDamage {
		r.sieve, err = newFormSieve(opened.File)
	}
	return err
}

// namesAhead helps with a first file that has a header and no rows, as Spark often writes.
func (r *Records) namesAhead(ctx context.Context) []batch.Feature {
	for _, stored := range r.files[1:min(len(r.files), sampledFiles)] {
		if opened, err := r.reader.Open(ctx, r.from.WithFeatures(nil), stored.Path, stored.Size, 2*headBytes); err == nil {
			opened.Close()
			if text, _ := textOf(opened.form); !text.Empty() {
				return text.ByName()
			}
		}
	}
	return nil
}

func lacksHeader(opened *File) bool {
	text, isText := textOf(opened.form)
	return isText && !text.Empty() && len(text.ByName()) == 0
}

// newFormSieve takes out the rows that no features could read.
func newFormSieve(from *File) (*BadRowFilter, error) {
	whole := batch.Feature{Name: RawFeature, DType: batch.String}
	text, isText := textOf(from.form)
	if isText {
		whole.Name, whole.Shape = "row", []int{text.Columns()}
		for column := range text.Columns() {
			whole.Columns = append(whole.Columns, batch.Source{Index: column})
		}
	}
	made, err := newSieve(&spec{Features: []batch.Feature{whole}})
	if err == nil && !isText {
		made.thread.decoders[decoderKey{form: from.form}], err = recordForm{raw: true}.NewDecoder(
			[]batch.Feature{whole})
	}
	return made, err
}

// Close closes the file that is being read.
func (r *Records) Close() {
	if r.source != nil {
		r.source.Close()
		r.source = nil
	}
}

// Len is the number of records.
func (s Stretch) Len() int { return len(s.spans) }

// Cut parts the first records from the rest.
func (s Stretch) Cut(records int) (head, rest Stretch) {
	return Stretch{s.block, s.spans[:records]}, Stretch{s.block, s.spans[records:]}
}

// Record is a row of CSV without its line end, or a whole TFRecord whose payload is not checked yet.
func (s Stretch) Record(index int) []byte { return s.block.Record(s.spans[index]) }

// Path is that of the file.
func (s Stretch) Path() string { return s.block.File.Path }

// Text gives the form of a CSV file.
func (s Stretch) Text() (_ csv.Form, isText bool) { return textOf(s.block.File.form) }

// ErrorAt puts a record's file and place before cause.
func (s Stretch) ErrorAt(index int, cause error) error {
	return s.block.File.ErrorAt(s.spans[index].Position, cause)
}

// A StretchDecoder turns stretches into batches. It is not safe for concurrent use.
type StretchDecoder struct {
	thread *decodeThread
	memory batch.Heap
	rows   []Row
}

// NewStretchDecoder returns a decoder of up to rows records at a time.
func NewStretchDecoder(features []batch.Feature, rows int) (*StretchDecoder, error) {
	layout, err := batch.NewLayout(features, rows, false)
	if err != nil {
		return nil, err
	}
	return &StretchDecoder{thread: newDecodeThread(&spec{Features: features}, layout)}, nil
}

// Decode returns a finished batch, which lasts until the next call.
func (d *StretchDecoder) Decode(records Stretch) ([]byte, error) {
	d.rows = d.rows[:0]
	for _, span := range records.spans {
		d.rows = append(d.rows, Row{records.block, span.Start, span.End})
	}
	if err := d.thread.decode(d.rows, 0, &d.memory); err != nil {
		return nil, err
	}
	return d.memory.Reserve(0)
}
