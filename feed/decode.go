package feed

import (
	"fmt"
	"time"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/kernel"
)

// maxCachedDecoders bounds what files with ever new headers can make a thread remember.
const maxCachedDecoders = 64

// Shuffled rows lie all over a window, so their starts are fetched ahead. The CPU foresees the rest.
const prefetchedRows, prefetchedBytes = 2, 1024

// A decodeThread decodes whole batches straight into their slots.
type decodeThread struct {
	spec     *spec
	builder  *batch.Builder
	decoders map[form]batch.Decoder
	// byFile spares hashing a long header for each of a shuffled batch's rows.
	byFile      map[*file]batch.Decoder
	lastFile    *file
	lastDecoder batch.Decoder
	run         batch.Run
}

func newDecodeThread(wanted *spec, layout *batch.Layout) *decodeThread {
	return &decodeThread{spec: wanted, builder: layout.NewBuilder(), decoders: map[form]batch.Decoder{}, byFile: map[*file]batch.Decoder{}}
}

func decodeJobs(wanted *spec, jobs <-chan *job, gauge *gauge) {
	thread := newDecodeThread(wanted, wanted.layout)
	for next := range jobs {
		started := time.Now()
		err := thread.decode(next.rows, next.filler, next.slot)
		gauge.decoding.addSince(started)
		gauge.rows.Add(int64(len(next.rows)))
		next.decoded <- err
	}
}

func (t *decodeThread) decode(rows []row, filler int, into batch.Memory) error {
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

func (t *decodeThread) prefetch(coming row) {
	if t.spec.Shuffle {
		kernel.Prefetch(coming.record()[:min(coming.end-coming.start, prefetchedBytes)])
	}
}

func (t *decodeThread) decodeRow(each row, index int) error {
	decoder, err := t.decoderOf(each.block.file)
	if err != nil {
		return &dataError{each.block.file.path, err}
	}
	if err = decoder.Decode(each.record(), t.builder, index); err == nil {
		return nil
	}
	if t.spec.Inferred {
		err = fmt.Errorf("%w (the features were inferred from the first rows; `treadle schema` prints them for you to edit)", err)
	}
	return each.errorAt(err)
}

// decodeRun leaves any fault for decodeRow to report.
func (t *decodeThread) decodeRun(rows []row, first int) bool {
	shared, _ := t.decoderOf(rows[0].block.file)
	decoder, takesRuns := shared.(batch.RunDecoder)
	if !takesRuns {
		return false
	}
	defer clear(t.run[:]) // or it would keep blocks alive
	for i, each := range rows {
		if each.block.file != t.lastFile {
			if own, _ := t.decoderOf(each.block.file); own != shared {
				return false
			}
		}
		t.prefetch(each)
		t.run[i] = each.record()
	}
	return decoder.DecodeRun(&t.run, t.builder, first)
}

func (t *decodeThread) decoderOf(source *file) (decoder batch.Decoder, err error) {
	if source == t.lastFile {
		return t.lastDecoder, nil
	}
	if decoder, err = t.lookUp(source); err == nil {
		t.lastFile, t.lastDecoder = source, decoder
	}
	return decoder, err
}

func (t *decodeThread) lookUp(source *file) (decoder batch.Decoder, err error) {
	if decoder = t.byFile[source]; decoder != nil {
		return decoder, nil
	}
	if decoder = t.decoders[source.form]; decoder == nil {
		if decoder, err = source.form.NewDecoder(t.spec.Features); err != nil {
			return nil, err
		}
		if len(t.decoders) == maxCachedDecoders {
			clear(t.decoders)
		}
		t.decoders[source.form] = decoder
	}
	t.byFile[source] = decoder
	return decoder, nil
}
