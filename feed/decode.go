package feed

import "github.com/treadle-ml/treadle/internal/batch"

// maxCachedDecoders bounds what files with ever new headers can make a thread remember.
const maxCachedDecoders = 64

// A decodeThread decodes whole batches straight into their slots.
type decodeThread struct {
	features []batch.Feature
	builder  *batch.Builder
	decoders map[form]batch.Decoder
	// byFile spares hashing a long header for each of a shuffled batch's rows.
	byFile map[*file]batch.Decoder
}

func decodeJobs(wanted *spec, jobs <-chan *job) {
	thread := decodeThread{wanted.Features, wanted.layout.NewBuilder(), map[form]batch.Decoder{}, map[*file]batch.Decoder{}}
	for next := range jobs {
		next.decoded <- thread.decode(next)
	}
}

func (t *decodeThread) decode(next *job) (err error) {
	if err := t.builder.Start(next.slot); err != nil {
		return err
	}
	clear(t.byFile)
	var current *file
	var decoder batch.Decoder
	for index, each := range next.rows {
		if each.block.file != current {
			current = each.block.file
			if decoder, err = t.decoderOf(current); err != nil {
				return &dataError{current.path, err}
			}
		}
		if err := decoder.Decode(each.record(), t.builder, index); err != nil {
			return each.errorAt(err)
		}
	}
	return t.builder.Finish(len(next.rows), next.filler)
}

func (t *decodeThread) decoderOf(source *file) (decoder batch.Decoder, err error) {
	if decoder = t.byFile[source]; decoder != nil {
		return decoder, nil
	}
	if decoder = t.decoders[source.form]; decoder == nil {
		if decoder, err = source.form.NewDecoder(t.features); err != nil {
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
