package cache

import (
	"cmp"
	"slices"
	"sort"
)

const (
	// regionBytes divides a file's index, so that adding to it stays cheap. No extent lies in two regions.
	regionBytes = 64 << 20
	// These estimate the memory of the index, with the spare room of its slices and its map.
	extentFootprint, regionFootprint = 32, 128
	// maxDatasets bounds the open files of a program that keeps reading new paths.
	maxDatasets = 128
)

// An extent is a range of a file that lies unbroken in a log. Its fields are exported for encoding/binary.
type extent struct{ Offset, Size, At int64 }

func (e extent) end() int64 { return e.Offset + e.Size }

type region struct {
	file   digest
	number int64
}

func regionEnd(offset int64) int64 { return (offset/regionBytes + 1) * regionBytes }

// A dataset is what is cached of the feeds that have the same paths. It is dropped as a whole, which takes no more than
// closing its log. The cache's lock guards it.
type dataset struct {
	name digest
	// log is nil while the dataset is empty. The extents of a region are in order, and do not overlap.
	log             *log
	regions         map[region][]extent
	stored, indexed int64
	views           int
	// used is the cache's clock when bytes were last added or found, and refusedBefore is its refused bytes then.
	used, refusedBefore int64
	// epochEnds has the clock at the ends of the last three epochs, latest first.
	epochEnds [3]int64
}

// openDataset returns nil if there are too many.
func (c *Cache) openDataset(name string) *dataset {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := digest(c.derive("dataset", name))
	if c.datasets[key] == nil {
		if len(c.datasets) == maxDatasets && !c.dropOldest() {
			return nil
		}
		c.datasets[key] = &dataset{name: key}
	}
	c.datasets[key].views++
	return c.datasets[key]
}

func (c *Cache) closeDataset(closed *dataset) {
	c.mu.Lock()
	defer c.mu.Unlock()
	closed.views--
}

// dropOldest is called under the lock.
func (c *Cache) dropOldest() (hasDropped bool) {
	var oldest *dataset
	for _, each := range c.datasets {
		if each.views == 0 && (oldest == nil || each.used < oldest.used) {
			oldest = each
		}
	}
	if oldest != nil {
		c.clear(oldest)
		delete(c.datasets, oldest.name)
	}
	return oldest != nil
}

// clear is called under the lock.
func (c *Cache) clear(emptied *dataset) {
	if emptied.log != nil {
		go emptied.log.discard() // freeing many gigabytes takes seconds
	}
	c.stored, c.indexed = c.stored-emptied.stored, c.indexed-emptied.indexed
	emptied.log, emptied.regions, emptied.stored, emptied.indexed = nil, nil, 0, 0
}

// touch is called under the lock.
func (c *Cache) touch(used *dataset) {
	c.clock++
	used.used, used.refusedBefore = c.clock, c.refused
}

// endEpoch makes room, if that has been lacking. It drops what has been of no use for two whole epochs of this dataset,
// which spares a validation set, and may be the dataset itself if its files have been replaced.
func (c *Cache) endEpoch(of *dataset) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	of.epochEnds = [3]int64{c.clock, of.epochEnds[0], of.epochEnds[1]}
	for _, each := range c.datasets {
		isIdle := each.used < of.epochEnds[2] && (each.views == 0 || each == of)
		if isIdle && c.refused-each.refusedBefore > each.stored/2 {
			c.clear(each)
		}
	}
}

// find returns the first extents that overlap a range within one region, up to a limit.
func (c *Cache) find(name, file digest, from, to int64) (*log, []extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.datasets[name]
	if in == nil {
		return nil, nil
	}
	found := overlapping(in.regions[region{file, from / regionBytes}], from, to)
	if len(found) > 0 {
		c.touch(in)
	}
	return in.log, slices.Clone(found[:min(len(found), maxFound)])
}

func overlapping(extents []extent, from, to int64) []extent {
	first := sort.Search(len(extents), func(i int) bool { return extents[i].end() > from })
	end := sort.Search(len(extents), func(i int) bool { return extents[i].Offset >= to })
	return extents[first:max(first, end)]
}

// gaps returns the parts of a range within one region that a dataset lacks.
func (c *Cache) gaps(in *dataset, file digest, from, to int64) (lacking []extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, each := range overlapping(in.regions[region{file, from / regionBytes}], from, to) {
		if from < each.Offset {
			lacking = append(lacking, extent{Offset: from, Size: each.Offset - from})
		}
		from = each.end()
	}
	if from < to {
		lacking = append(lacking, extent{Offset: from, Size: to - from})
	}
	return lacking
}

// record adds an extent that has been written to a log, unless the dataset has been cleared meanwhile.
func (c *Cache) record(in *dataset, to *log, file digest, added extent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if in.log != to {
		return
	}
	key, footprint := region{file, added.Offset / regionBytes}, int64(extentFootprint)
	extents := in.regions[key]
	if extents == nil {
		footprint += regionFootprint
	}
	at, _ := slices.BinarySearchFunc(extents, added, func(a, b extent) int { return cmp.Compare(a.Offset, b.Offset) })
	in.regions[key] = slices.Insert(extents, at, added)
	in.stored, c.stored = in.stored+sealedSize(added.Size), c.stored+sealedSize(added.Size)
	in.indexed, c.indexed = in.indexed+footprint, c.indexed+footprint
	c.touch(in)
}
