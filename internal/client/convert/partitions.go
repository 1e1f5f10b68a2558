package convert

import (
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/tfrecord"
)

// partitions are the columns of the sources' key=value folders. Those that the output's rows have no
// room for stay folders.
type partitions struct {
	table   *partition.Table
	columns []partition.Column
	// keys has a feature for each column, by which a reader knows the files that lack one.
	keys []batch.Feature
}

func findPartitions(sources []string, files []storage.Info) (found partitions, err error) {
	found.table = partition.NewTable(sources)
	found.columns, err = found.table.Columns(func(yield func(string) bool) {
		for _, file := range files {
			if !yield(file.Path) {
				return
			}
		}
	})
	for _, column := range found.columns {
		found.keys = append(found.keys, column.Feature())
	}
	return found, err
}

// besideText gives the columns that a CSV table does not have itself.
func (p *partitions) besideText(own []detect.Column, isText func(name string) bool) (columns []detect.Column) {
	for _, column := range p.columns {
		if slices.ContainsFunc(own, func(other detect.Column) bool {
			return strings.EqualFold(other.Name, column.Key)
		}) {
			continue
		}
		added := detect.Column{
			Feature: batch.Feature{Name: column.Key, DType: column.DType()}, HasGaps: column.HasGaps(),
		}
		if added.DType == batch.String || isText(column.Key) {
			added.DType = batch.String
			added.HasGaps = false
			added.Default = [][]byte{{}}
		}
		columns = append(columns, added)
	}
	return columns
}

// besideRecords gives the columns that Examples do not have themselves. A null is an empty list.
func (p *partitions) besideRecords(own []batch.Feature, texts []string) (features []batch.Feature) {
	for _, column := range p.columns {
		hasKey := func(other batch.Feature) bool { return other.Name == column.Key }
		if column.Key == payloads[0].Name || slices.ContainsFunc(own, hasKey) {
			continue
		}
		added := batch.Feature{Name: column.Key, DType: column.DType(), Ragged: column.HasGaps()}
		if slices.Contains(texts, column.Key) {
			added.DType = batch.String
		}
		features = append(features, added)
	}
	return features
}

// planAppending copies Examples, and adds features to each. Protobuf merges messages that follow each other.
func (c *conversion) planAppending(work *plan, added []batch.Feature) error {
	encoder, err := encode.Options{HasGaps: true}.New(encode.TFRecord, added)
	features := slices.Concat(added, payloads)
	to := output{
		path: c.partPath(""), open: c.openPlain, check: c.floatCheck(added, keepText),
	}
	to.encode = func(dst, finished []byte, from, to int) (_ []byte, err error) {
		var record, payload []byte
		own := batch.ValuesOf(features, finished)[len(added)]
		for row := from; row < to; row++ {
			record, err = encoder.Append(record[:0], finished, row, row+1)
			if err != nil {
				return nil, err
			}
			more, _ := tfrecord.Payload(record) // the encoder has just framed it
			payload = append(append(payload[:0], own.Bytes(row)...), more...)
			dst = tfrecord.Append(dst, payload)
		}
		return dst, nil
	}
	work.features, work.outputs = [][]batch.Feature{features}, []output{to}
	return err
}

// withLabel adds the one partition column that the layouts of images have room for.
func withLabel[T any](own, partitions []T, nameOf func(T) string) []T {
	if at := slices.IndexFunc(partitions, func(column T) bool { return nameOf(column) == "label" }); at >= 0 {
		return append(slices.Clip(own), partitions[at])
	}
	return own
}

// keepFolders divides each set by the key=value folders that give none of the plan's features.
func (c *conversion) keepFolders(work *plan, profiles []*profile) {
	read := slices.Concat(work.features...)
	ignoresCase := profiles[0].text != nil || profiles[0].table != nil
	isKept := func(folder partition.Folder) bool {
		isColumn := slices.ContainsFunc(c.partitions.columns, func(column partition.Column) bool {
			return column.Key == folder.Key
		})
		return isColumn && !slices.ContainsFunc(read, func(feature batch.Feature) bool {
			return feature.Name == folder.Key ||
				ignoresCase && !work.isImages && strings.EqualFold(feature.Name, folder.Key)
		})
	}
	var sets []set
	for _, whole := range work.sets {
		byName, first := map[string]int{}, len(sets)
		for i, file := range whole.files[0] {
			if whole.rowsByFile[file.Path] == 0 {
				continue
			}
			name := whole.name
			folders, _ := c.partitions.table.Folders(file.Path) // findPartitions has seen each
			for _, folder := range folders {
				if isKept(folder) {
					name = path.Join(name, folder.Name)
				}
			}
			at, isKnown := byName[name]
			if !isKnown {
				at = len(sets)
				byName[name] = at
				sets = append(sets, set{name: name, files: make([][]storage.Info, len(whole.files))})
			}
			sets[at].rows += whole.rowsByFile[file.Path]
			for input := range whole.files {
				sets[at].files[input] = append(sets[at].files[input], whole.files[input][i])
			}
		}
		if _, hasPlain := byName[whole.name]; len(byName) == 0 || hasPlain && len(byName) == 1 {
			sets = append(sets[:first], whole)
			continue
		}
		for i := first; i < len(sets); i++ {
			sets[i].bytes = whole.bytes / int64(whole.rows) * int64(sets[i].rows)
			for input, files := range sets[i].files {
				sets[i].inputs = append(sets[i].inputs, c.recordsOf(files, profiles[input]))
			}
		}
	}
	work.sets = sets
}
