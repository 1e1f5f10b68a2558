package parquet

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

const (
	// Narrow features are gathered a tile of rows at a time, so that the records stay in the nearest cache from one to
	// the next. Numbers of wideBytes or more are gathered a row at a time, as are all of up to fewFeatures.
	tileRows, wideBytes, fewFeatures = 32, 32, 6
	// The start of each record and list is prefetched, and the CPU prefetches the rest by itself.
	prefetchedBytes, prefetchedLists = 1024, 2
)

// A gatherer implements [format.Gatherer].
type gatherer struct {
	layout recordLayout
	// features have the dtypes that chunks hold, and isEarly says which of them are transformed there.
	features []batch.Feature
	isEarly  []bool
	passages []passage
	// data has the elements of each feature in the batch that is being gathered, unless the feature is ragged.
	data [][]byte
	// narrow has the results that chunks hold as int32s, on their way to becoming int64s.
	narrow []batch.Heap
	// fields and records are those of the rows that are being gathered.
	fields  []kernel.Field
	records []unsafe.Pointer
	// tiles has the one that is being gathered, and the next.
	tiles [2][tileRows]located
	// pieces has an entry for each feature. That has each row's elements, if the feature passes [asLists].
	pieces [][][]byte
}

func newGatherer(features []batch.Feature) *gatherer {
	held := asInChunks(features)
	g := &gatherer{
		layout: layoutOf(held), features: held, data: make([][]byte, len(held)), pieces: make([][][]byte, len(held)),
	}
	g.narrow, g.passages = make([]batch.Heap, len(held)), passagesOf(held, g.layout)
	for i := range features {
		g.isEarly = append(g.isEarly, isTransformedEarly(&features[i]))
	}
	return g
}

// A located row has been found in its chunk.
type located struct {
	record []byte
	chunk  *chunk
}

// A passage is the way in which a feature gets from chunks into a batch.
type passage int

const (
	// A feature that comes wholly from key=value folders is not gathered.
	notGathered passage = iota
	// Fields are copied a row at a time.
	asField
	// Tiles are copied a feature at a time.
	inTiles
	// Lists of numbers are located in tiles, and then concatenated.
	asLists
)

func passagesOf(features []batch.Feature, layout recordLayout) []passage {
	passages := make([]passage, len(features))
	for i := range features {
		switch feature, size := &features[i], layout.sizeOf(i); {
		case size == 0:
			passages[i] = notGathered
		case feature.DType == batch.String || feature.Nested:
			passages[i] = inTiles
		case feature.Ragged:
			passages[i] = asLists
		case size >= wideBytes || len(features) <= fewFeatures:
			passages[i] = asField
		default:
			passages[i] = inTiles
		}
	}
	return passages
}

func (g *gatherer) Gather(rows []format.Ref, into *batch.Builder, first int) error {
	defer g.forget()
	end, hasTiles := first+len(rows), false
	for feature, passage := range g.passages {
		to, size := &into.Columns[feature], g.layout.sizeOf(feature)
		g.data[feature] = to.Data
		if g.isEarly[feature] {
			g.data[feature] = to.Results(first, end)
		}
		if passage == asField {
			g.addField(feature, to, first)
		} else if g.isNarrowed(feature, to) {
			g.data[feature], _ = g.narrow[feature].Reserve(end * size)
		}
		hasTiles = hasTiles || passage == inTiles || passage == asLists
	}
	if err := g.gatherFields(rows); err != nil || !hasTiles {
		return err
	}
	if err := g.gatherTiles(rows, into, first); err != nil {
		return err
	}
	for feature, passage := range g.passages {
		switch to := &into.Columns[feature]; {
		case passage == asLists:
			if err := concatenateLists(g.pieces[feature], to, into, first); err != nil {
				return err
			}
		case passage == inTiles && g.isNarrowed(feature, to):
			results, width := batch.View[int64](to.Results(first, end)), to.Width()
			kernel.Widen(results[first*width:], batch.View[int32](g.data[feature])[first*width:end*width])
		}
	}
	return nil
}

func (g *gatherer) isNarrowed(feature int, to *batch.Column) bool {
	return g.isEarly[feature] && g.features[feature].DType != to.Transformer.DType()
}

func (g *gatherer) addField(feature int, to *batch.Column, first int) {
	field := kernel.Field{
		Offset: g.layout.offsets[feature], Size: g.layout.sizeOf(feature), IsWidened: g.isNarrowed(feature, to),
	}
	field.Out = g.data[feature][first*field.RowBytes():]
	g.fields = append(g.fields, field)
}

func (g *gatherer) gatherFields(rows []format.Ref) error {
	if len(g.fields) == 0 {
		return nil
	}
	size, stride := g.layout.size(), g.layout.stride()
	g.records = slices.Grow(g.records, len(rows))[:len(rows)]
	for i, row := range rows {
		from := row.Chunk.(*chunk)
		if from.faults != nil && from.faults[row.Index] != nil {
			return from.faults[row.Index]
		}
		g.records[i] = unsafe.Pointer(&from.records[row.Index*stride:][:size][0])
	}
	kernel.GatherFields(g.records, g.fields)
	return nil
}

// forget drops all that would keep chunks alive.
func (g *gatherer) forget() {
	clear(g.tiles[:])
	clear(g.records)
	g.records, g.fields = g.records[:0], g.fields[:0]
	for feature, pieces := range g.pieces {
		clear(pieces)
		g.pieces[feature] = pieces[:0]
	}
}

func concatenateLists(lists [][]byte, to *batch.Column, into *batch.Builder, first int) error {
	size, itemBytes := 0, to.Width()*to.DType.Size()
	for _, elements := range lists {
		size += len(elements)
	}
	if first == 0 {
		into.Expect(to, size)
	}
	for i, elements := range lists {
		to.StartRow(first + i)
		if _, err := to.Extend(first+i, len(elements)/itemBytes); err != nil {
			return err
		}
	}
	kernel.Concatenate(to.Data[len(to.Data)-size:], lists)
	return nil
}

func (g *gatherer) gatherTiles(rows []format.Ref, into *batch.Builder, first int) error {
	tile, err := g.locate(rows, g.tiles[0][:])
	for turn := 1; len(tile) > 0 && err == nil; turn++ {
		rows = rows[len(tile):]
		next, fault := g.locate(rows, g.tiles[turn%2][:])
		if fault != nil {
			return fault
		}
		err = g.gatherTile(tile, into, first)
		tile, first = next, first+len(tile)
	}
	return err
}

// locate finds the first rows, and prefetches them.
func (g *gatherer) locate(rows []format.Ref, tile []located) ([]located, error) {
	size, stride := g.layout.size(), g.layout.stride()
	tile = tile[:min(len(tile), len(rows))]
	for i := range tile {
		from, index := rows[i].Chunk.(*chunk), rows[i].Index
		if from.faults != nil && from.faults[index] != nil {
			return nil, from.faults[index]
		}
		record := from.records[index*stride:][:size]
		kernel.Prefetch(record[:min(size, prefetchedBytes)])
		tile[i] = located{record, from}
	}
	return tile, nil
}

func (g *gatherer) gatherTile(tile []located, into *batch.Builder, first int) error {
	for feature := range into.Columns {
		to, offset, size := &into.Columns[feature], g.layout.offsets[feature], g.layout.sizeOf(feature)
		held, data := &g.features[feature], g.data[feature]
		switch {
		case g.passages[feature] == asLists:
			g.pieces[feature] = appendLists(g.pieces[feature], tile, feature, offset, to.DType.Size())
		case g.passages[feature] != inTiles:
		case to.Ragged:
			if err := gatherLists(tile, feature, offset, into, first); err != nil {
				return err
			}
		case held.DType == batch.String:
			for i, row := range tile {
				setStrings(into, to, (first+i)*size/column.ViewSize, row.record[offset:][:size], row.chunk)
			}
		case size == 4:
			for i := range tile {
				*(*[4]byte)(data[(first+i)*4:]) = [4]byte(tile[i].record[offset:])
			}
		case size == 8:
			for i := range tile {
				*(*[8]byte)(data[(first+i)*8:]) = [8]byte(tile[i].record[offset:])
			}
		default:
			for i, row := range tile {
				copy(data[(first+i)*size:], row.record[offset:][:size])
			}
		}
	}
	return nil
}

// setStrings stores views from an index on.
func setStrings(into *batch.Builder, to *batch.Column, index int, views []byte, from *chunk) {
	cellSize := batch.String.Size()
	for ; len(views) > 0; index, views = index+1, views[column.ViewSize:] {
		if view := (*column.View)(views); view.IsLong() {
			text, offset, size := view.Place()
			into.SetString(to, index, from.texts[text][offset:][:size])
		} else {
			*(*column.View)(to.Data[index*cellSize:]) = *view
		}
	}
}

// ref returns the bounds of a ragged feature's elements or steps.
func (l *located) ref(offset int) (first, end int) {
	both := binary.LittleEndian.Uint64(l.record[offset:])
	return int(uint32(both)), int(uint32(both)) + int(both>>32)
}

func appendLists(lists [][]byte, tile []located, feature, offset, size int) [][]byte {
	for i := range tile {
		start, end := tile[i].ref(offset)
		lists = append(lists, tile[i].chunk.lists[feature].elements[start*size:end*size])
	}
	return lists
}

// gatherLists takes lists of strings and lists of lists.
func gatherLists(tile []located, feature, offset int, into *batch.Builder, first int) error {
	to := &into.Columns[feature]
	size, width := elementSize(to.DType), to.Width()
	extend := func(row int, from *chunk, start, end int) error {
		items := end - start
		if width > 1 {
			items /= width
		}
		index, err := to.Extend(row, items)
		if err != nil {
			return err
		}
		if elements := from.lists[feature].elements[start*size : end*size]; to.DType == batch.String {
			setStrings(into, to, index, elements, from)
		} else {
			copy(to.Data[index*size:], elements)
		}
		return nil
	}
	for i := range tile {
		if coming := i + prefetchedLists; coming < len(tile) && !to.Nested {
			start, end := tile[coming].ref(offset)
			elements := tile[coming].chunk.lists[feature].elements
			kernel.Prefetch(elements[start*size : min(end*size, start*size+prefetchedBytes)])
		}
		from := tile[i].chunk
		start, end := tile[i].ref(offset)
		to.StartRow(first + i)
		if !to.Nested {
			if err := extend(first+i, from, start, end); err != nil {
				return err
			}
			continue
		}
		for steps := from.lists[feature].steps; start < end; start++ {
			if err := extend(first+i, from, int(steps[start]), int(steps[start+1])); err != nil {
				return err
			}
		}
	}
	return nil
}
