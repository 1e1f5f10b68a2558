package feed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/storage/storagetest/farbucket"
)

// withLaterSplitsNear stands for a node that has the later splits, in a job of several nodes.
func withLaterSplitsNear(source shard.Source) shard.Source {
	return func(ctx context.Context, request core.Request) (core.Response, error) {
		if asked := request.Acquire; asked != nil && len(asked.Node) > 0 {
			asked.Preferred = []int{7, 6, 5, 4, 3, 2, 1}
		}
		return source(ctx, request)
	}
}

func TestLocalityKeepsTheOrderOfAnOrderedFeed(t *testing.T) {
	const files, rowsPerFile = 32, 10
	bucket := &farbucket.Server{}
	for i := range files {
		bucket.Put(fmt.Sprintf("rows/part-%03d.csv", i), encodeRows(t, "csv", i*rowsPerFile, rowsPerFile, 9))
	}
	store, request := serveBucket(t, bucket)
	request.Threads = 1 // so files do not interleave in any case
	for _, request.Ordered = range []bool{true, false} {
		services, rows, isInOrder := startOn(t, store, 2), 0, true
		for _, each := range services {
			each.shared = withLaterSplitsNear(each.shared)
		}
		for _, batches := range iterateTogether(t, services, request) {
			ids := realValues(batches)
			rows += len(ids)
			isInOrder = isInOrder && slices.IsSortedFunc(ids, func(a, b any) int {
				return cmp.Compare(a.(int64), b.(int64))
			})
		}
		if rows != files*rowsPerFile || isInOrder != request.Ordered {
			t.Errorf("ordered=%t: %d rows came, and whether in order is %t", request.Ordered, rows, isInOrder)
		}
	}
}
