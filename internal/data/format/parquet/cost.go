package parquet

import (
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// usualPageBytes is where writers end a page by default.
const usualPageBytes = 1 << 20

// Cost goes by the largest row group.
func (t *table) Cost(features []batch.Feature) (cost unit.TableCost) {
	planned, err := t.newPlan(features)
	if err != nil || len(t.groups) == 0 {
		return cost
	}
	group := &t.groups[0]
	for i := range t.groups {
		cost.IsPruned = cost.IsPruned || t.groups[i].isPruned
		if t.groups[i].rows > group.rows {
			group = &t.groups[i]
		}
	}
	var stored, entry, decoded float64
	// Layouts follow from this, and so does the order of the rows for a seed.
	held := float64(4 * max(usualChunkBytes, leastColumnBytes*len(planned.inputs)))
	for _, each := range planned.inputs {
		if each.Column == absent || group.chunks[each.Index].End == 0 {
			continue
		}
		own := &group.chunks[each.Index]
		size := float64(own.End - own.Start)
		dictionary, page := float64(own.DictionaryBytes), min(size-float64(own.DictionaryBytes), usualPageBytes)
		if own.dataPages > 0 {
			page = (size - dictionary) / float64(own.dataPages)
		}
		inflation := max(float64(own.plainBytes)/size, 1)
		stored, entry, held = stored+size, entry+dictionary+page, held+(dictionary+page)*inflation
		if t.stored.IsRemote() {
			held += page
		}
		if t.stored.IsRemote() && own.IndexBytes == 0 { // the pages before the start are fetched too
			cost.WaitRows = float64(group.rows) / 2
		}
		if len(each.Lists) > 0 {
			decoded += float64(own.Entries) * float64(column.NewVector(each.Column, 0).Width)
		}
		if each.HasStrings() {
			decoded, held = decoded+size*inflation, held+dictionary*inflation
		}
	}
	// A local row group is read ahead only if it is small enough to be read at once.
	if ahead := float64(t.aheadBytes(len(planned.inputs), true)); t.stored.IsRemote() || stored <= ahead {
		held += min(ahead, stored)
	}
	rows := float64(group.rows)
	cost.RowBytes, cost.StoredRowBytes = float64(planned.readBytes)+decoded/rows, stored/rows
	cost.EntryRows, cost.ReaderBytes = rows*entry/max(stored, 1), int(min(held, column.MaxBytes))
	if t.stored.IsRemote() {
		cost.WaitRows = max(cost.WaitRows, rows*orderedAheadBytes/max(stored, 1))
	}
	return cost
}

func (t *table) Footprint() int {
	const perColumn, perGroup = 256, 256
	return len(t.Columns)*perColumn + len(t.groups)*(perGroup+len(t.Columns)*int(unsafe.Sizeof(columnChunk{})))
}
