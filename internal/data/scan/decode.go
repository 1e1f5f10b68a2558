package scan

import (
	"errors"
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
	"github.com/treadle-ml/treadle/internal/data/partition"
)

// maxCachedDecoders bounds what files with ever new headers can make a thread remember.
const maxCachedDecoders = 64

// Shuffled rows lie all over a window, so their starts are fetched ahead. The CPU foresees the rest.
const prefetchedRows, prefetchedBytes = 2, 1024

// A decodeThread decodes whole batches straight into their slots.
type decodeThread struct {
	spec     *spec
	builder  *batch.Builder
	decoders map[decoderKey]batch.Decoder
	// byFile spares hashing a long header for each of a shuffled batch's rows.
	byFile      map[*File]fileDecoder
	lastFile    *File
	lastDecoder fileDecoder
	run         batch.Run
}

// Files share a decoder if they have one form, and their folders replace the same columns.
type decoderKey struct {
	form    form
	binding string
}

// A fileDecoder decodes a file's own columns, and then fills in those of its folders, if it has any.
type fileDecoder struct {
	own     batch.Decoder
	folders *partition.Binding
	holder  batch.Holder
}

func (d *fileDecoder) decode(from *File, record []byte, into *batch.Builder, row int) error {
	err := d.own.Decode(record, into, row)
	if err != nil {
		return from.withNearestKey(err)
	}
	if d.folders == nil {
		return nil
	}
	err = d.folders.Fill(into, row, d.holder)
	if fault, isFault := errors.AsType[*partition.Error](err); isFault && from.joined != nil {
		return inputErrorAt(record, fault.Feature, err)
	}
	return err
}

func newDecodeThread(request *spec, layout *batch.Layout) *decodeThread {
	return &decodeThread{
		spec:     request,
		builder:  layout.NewBuilder(),
		decoders: map[decoderKey]batch.Decoder{},
		byFile:   map[*File]fileDecoder{},
	}
}

func decodeJobs(request *spec, jobs <-chan *job, gauge *gauge) {
	thread := newDecodeThread(request, request.layout)
	for next := range jobs {
		started := time.Now()
		err := thread.decode(next.rows, next.filler, next.slot)
		gauge.decoding.addSince(started)
		gauge.rows.Add(int64(len(next.rows)))
		next.decoded <- err
	}
}

func (t *decodeThread) decode(rows []Row, filler int, into batch.Memory) error {
	if err := t.builder.Start(into); err != nil {
		return err
	}
	clear(t.byFile)
	t.lastFile = nil
	for first := 0; first < len(rows); first += batch.RunRows {
		end := min(first+batch.RunRows, len(rows))
		if end-first == batch.RunRows && t.decodeRun(rows[first:end], first) {
			continue
		}
		for index := first; index < end; index++ {
			if index+prefetchedRows < len(rows) {
				t.prefetch(rows[index+prefetchedRows])
			}
			if err := t.decodeRow(rows[index], index); err != nil {
				return err
			}
		}
	}
	return t.builder.Finish(len(rows), filler)
}

func (t *decodeThread) prefetch(coming Row) {
	if t.spec.Shuffle {
		kernel.Prefetch(coming.Record()[:min(coming.end-coming.start, prefetchedBytes)])
	}
}

func (t *decodeThread) decodeRow(each Row, index int) error {
	decoder, err := t.decoderOf(each.block.File)
	if err != nil {
		return &DataError{each.block.File.Path, err}
	}
	err = decoder.decode(each.block.File, each.Record(), t.builder, index)
	if err == nil {
		return nil
	}
	if t.spec.Inferred && t.spec.Format != RawTFRecord {
		err = fmt.Errorf(
			"%w (the features were inferred from the first rows; `treadle schema` prints them for you to edit)", err)
	}
	return each.errorAt(err)
}

// decodeRun leaves any fault for decodeRow to report.
func (t *decodeThread) decodeRun(rows []Row, first int) bool {
	start, _ := t.decoderOf(rows[0].block.File)
	shared, hasFolders := start.own, start.folders != nil
	decoder, takesRuns := shared.(batch.RunDecoder)
	if !takesRuns {
		return false
	}
	defer clear(t.run[:]) // or it would keep blocks alive
	for i, each := range rows {
		if each.block.File != t.lastFile {
			next, _ := t.decoderOf(each.block.File)
			if next.own != shared {
				return false
			}
			hasFolders = hasFolders || next.folders != nil
		}
		t.prefetch(each)
		t.run[i] = each.Record()
	}
	return decoder.DecodeRun(&t.run, t.builder, first) && (!hasFolders || t.fillRun(rows, first))
}

func (t *decodeThread) fillRun(rows []Row, first int) bool {
	for i, each := range rows {
		decoder, _ := t.decoderOf(each.block.File) // decodeRun has found it
		if decoder.folders != nil && decoder.folders.Fill(t.builder, first+i, nil) != nil {
			return false
		}
	}
	return true
}

// decoderOf gives what lasts until its next call. After an error that has no decoder.
func (t *decodeThread) decoderOf(source *File) (_ *fileDecoder, err error) {
	if source != t.lastFile {
		t.lastFile = source
		t.lastDecoder, err = t.lookUp(source)
		if err != nil {
			t.lastFile = nil
		}
	}
	return &t.lastDecoder, err
}

func (t *decodeThread) lookUp(source *File) (decoder fileDecoder, err error) {
	decoder = t.byFile[source]
	if decoder.own != nil {
		return decoder, nil
	}
	key := decoderKey{form: source.form}
	decoder.folders = source.binding(t.spec.Features)
	if decoder.folders != nil {
		key.binding = decoder.folders.Key()
	}
	decoder.own = t.decoders[key]
	if decoder.own == nil {
		features := t.spec.Features
		if decoder.folders != nil {
			features = decoder.folders.Mark(features)
		}
		decoder.own, err = source.form.NewDecoder(features)
		if err != nil {
			return fileDecoder{}, err
		}
		if len(t.decoders) == maxCachedDecoders {
			clear(t.decoders)
		}
		t.decoders[key] = decoder.own
	}
	if decoder.folders != nil {
		decoder.holder, _ = decoder.own.(batch.Holder)
	}
	t.byFile[source] = decoder
	return decoder, nil
}
