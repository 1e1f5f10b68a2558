package tally

import (
	"bytes"
	"container/heap"
	"context"
)

// keysPerCheck is how many keys are merged between two looks at the context.
const keysPerCheck = 1 << 12

func merge(ctx context.Context, runs []*run, visit Visitor) error {
	decoders := make([]*decoder, len(runs))
	for i, each := range runs {
		decoders[i] = each.open()
	}
	return mergeDecoders(ctx, decoders, visit)
}

func mergeDecoders(ctx context.Context, decoders []*decoder, visit Visitor) error {
	var open decoderHeap
	for _, each := range decoders {
		if err := each.advance(); err != nil {
			return err
		}
		if each.count > 0 {
			heap.Push(&open, each)
		}
	}
	var key []byte
	for merged := 0; len(open) > 0; merged++ {
		if merged%keysPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		key = append(key[:0], open[0].key...)
		count := int64(0)
		for len(open) > 0 && bytes.Equal(open[0].key, key) {
			count += open[0].count
			if err := open.advance(); err != nil {
				return err
			}
		}
		if err := visit(key, count); err != nil {
			return err
		}
	}
	return nil
}

// A decoderHeap has the decoder with the greatest key first.
type decoderHeap []*decoder

func (h *decoderHeap) advance() error {
	first := (*h)[0]
	if err := first.advance(); err != nil {
		return err
	}
	if first.count == 0 {
		heap.Pop(h)
	} else {
		heap.Fix(h, 0)
	}
	return nil
}

func (h *decoderHeap) Len() int           { return len(*h) }
func (h *decoderHeap) Less(i, j int) bool { return bytes.Compare((*h)[i].key, (*h)[j].key) > 0 }
func (h *decoderHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *decoderHeap) Push(added any)     { *h = append(*h, added.(*decoder)) }

func (h *decoderHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
