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
	byFile map[*file]batch.Decoder
}

func newDecodeThread(wanted *spec, layout *batch.Layout) *decodeThread {
	return &decodeThread{wanted, layout.NewBuilder(), map[form]batch.Decoder{}, map[*file]batch.Decoder{}}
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

func (t *decodeThread) decode(rows []row, filler int, into batch.Memory) (err error) {
	if err := t.builder.Start(into); err != nil {
		return err
	}
	clear(t.byFile)
	var current *file
	var decoder batch.Decoder
	for index, each := range rows {
		if t.spec.Shuffle && index+prefetchedRows < len(rows) {
			coming := rows[index+prefetchedRows].record()
			kernel.Prefetch(coming[:min(len(coming), prefetchedBytes)])
		}
		if each.block.file != current {
			current = each.block.file
			if decoder, err = t.decoderOf(current); err != nil {
				return &dataError{current.path, err}
			}
		}
		if err := decoder.Decode(each.record(), t.builder, index); err != nil {
			if t.spec.Inferred {
				err = fmt.Errorf("%w (the features were inferred from the first rows; `treadle schema` prints them for you to edit)", err)
			}
			return each.errorAt(err)
		}
	}
	return t.builder.Finish(len(rows), filler)
}

func (t *decodeThread) decoderOf(source *file) (decoder batch.Decoder, err error) {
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
