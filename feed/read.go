package feed

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/codec"
	"github.com/treadle-ml/treadle/internal/csv"
	"github.com/treadle-ml/treadle/internal/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A reader turns splits into blocks.
type reader struct {
	store *storage.Store
	spec  *spec
	forms *yardstick
}

func newReader(store *storage.Store, wanted *spec) reader { return reader{store, wanted, &yardstick{}} }

// read passes each block of a split to deliver, until that returns an error.
func (r reader) read(ctx context.Context, from split.Split, deliver func(*block) error) error {
	stored, err := r.store.Open(ctx, from.Path)
	if err != nil {
		return err
	}
	defer stored.Close() //nolint:errcheck // it was only read
	plain, compressed, err := codec.Decompress(stored, from.Path)
	if err == nil {
		defer plain.Close() //nolint:errcheck // it only frees the decoder
		size := blockBytes
		if !compressed {
			size = int(min(from.Size+1, blockBytes)) // one more, to meet the end at once
		}
		err = r.frame(&cursor{source: plain, block: newBlock(&file{path: from.Path}, size)}, from, deliver)
	}
	if _, corrupt := errors.AsType[codec.CorruptError](err); corrupt {
		return &dataError{from.Path, err}
	}
	return err
}

func (r reader) frame(input *cursor, from split.Split, deliver func(*block) error) error {
	opened := input.block.file
	cutter, err := r.recognise(input)
	if err != nil {
		return err
	}
	for records := uint64(0); ; {
		framed := input.block
		var consumed int
		var damage error
		framed.spans, consumed, damage = cutter.Frame(input.content(), input.ended, framed.spans)
		last := input.ended || damage != nil
		if !last {
			input.carry(consumed)
		}
		if !from.IsWhole() {
			framed.spans = slices.DeleteFunc(framed.spans, func(batch.Span) bool {
				records++
				return !from.Keeps(records - 1)
			})
		}
		if last || !from.IsWhole() {
			framed = framed.compacted()
		}
		if framed.undelivered = len(framed.spans); framed.undelivered == 0 {
			framed.recycle()
		} else if err := deliver(framed); err != nil {
			return err
		}
		if damage != nil {
			return opened.errorAt(cutter.Position(), damage)
		}
		if last {
			return nil
		}
		if err := input.fill(); err != nil {
			return err
		}
	}
}

// recognise reads as much of the file as it takes to know its form.
func (r reader) recognise(input *cursor) (framer, error) {
	for {
		if err := input.fill(); err != nil {
			return nil, err
		}
		opened := input.block.file
		found, cutter, err := recognise(input.content(), input.ended, r.spec)
		if err == nil {
			opened.form = found
			return cutter, r.forms.check(opened, r.spec.Features)
		}
		if !errors.Is(err, csv.ErrShortSample) {
			return nil, &dataError{opened.path, err}
		}
		input.carry(0)
	}
}

// A cursor moves through a file a block at a time.
type cursor struct {
	source io.Reader
	block  *block
	filled int
	ended  bool
}

func (c *cursor) content() []byte { return c.block.data[:c.filled] }

func (c *cursor) fill() error {
	n, err := codec.Fill(c.source, c.block.data[c.filled:])
	c.filled += n
	if c.ended = errors.Is(err, io.EOF); c.ended {
		return nil
	}
	return err
}

// carry starts a new block with what follows the consumed bytes. It is large enough to read as much
// again, so a long record takes few rounds.
func (c *cursor) carry(consumed int) {
	rest := c.content()[consumed:]
	c.block = newBlock(c.block.file, max(blockBytes, 2*len(rest)))
	c.filled = copy(c.block.data, rest)
}
