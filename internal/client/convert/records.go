package convert

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// setNames mark sets. If a folder has one of these names, it and the folders beside it are converted apart.
var setNames = []string{"train", "training", "test", "testing", "validation", "valid", "val", "eval", "dev"}

// planRecords makes the plan for CSV, TFRecord or Parquet files, which takes a first reading of them.
func (c *conversion) planRecords(ctx context.Context, files []storage.Info) (_ *plan, err error) {
	c.partitions, err = findPartitions(c.Sources, files)
	if err != nil {
		return nil, err
	}
	sets := map[string][]storage.Info{"": files}
	if found := bySubfolder(files); len(c.Sources) == 1 && len(found) > 1 &&
		slices.ContainsFunc(setNames, func(name string) bool { return found[name] != nil }) {
		if loose := found[""]; loose != nil {
			return nil, fmt.Errorf("%s belongs to none of the sets in the folders beside it; "+
				"move it into one, or convert them one by one", loose[0].Path)
		}
		sets = found
	}
	work, profiles := &plan{}, []*profile{{}}
	c.progress.start("counting", unknownRows)
	profiles[0].table, err = c.surveyTable(ctx, files)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.SortedFunc(maps.Keys(sets), compareSets) {
		inputs := [][]storage.Info{sets[name]}
		if found := bySubfolder(sets[name]); len(found) == 2 && found["images"] != nil && found["labels"] != nil {
			inputs = [][]storage.Info{found["images"], found["labels"]}
		}
		if len(inputs) == 2 && profiles[0].table != nil {
			return nil, errors.New("images and labels pair up only as CSV; convert each folder by itself")
		}
		if len(work.sets) == 0 && len(inputs) == 2 {
			profiles = append(profiles, &profile{})
		}
		if len(inputs) != len(profiles) {
			return nil, errors.New("only some of the sets have folders of images and labels; convert them apart")
		}
		next, err := c.countSet(ctx, name, inputs, profiles)
		if err != nil {
			return nil, err
		}
		work.sets = append(work.sets, next)
	}
	if work.rows() == 0 {
		return nil, c.noRowsError()
	}
	switch {
	case len(profiles) == 2:
		err = c.planJoinedText(ctx, work, profiles[0], profiles[1])
	case profiles[0].table != nil:
		err = c.planTable(ctx, work, profiles[0].table, profiles[0].lengths)
	case profiles[0].text != nil:
		err = c.planText(ctx, work, profiles[0].text)
	default:
		err = c.planExamples(ctx, work, profiles[0])
	}
	if err == nil && len(c.partitions.columns) > 0 {
		c.keepFolders(work, profiles)
	}
	return work, err
}

func (c *conversion) noRowsError() error {
	where := strings.Join(c.Sources, " or ")
	if len(c.Reading.Filters) > 0 {
		where += " that --filters keeps"
	}
	return fmt.Errorf("there are no rows in %s", where)
}

// bySubfolder groups files by the folders where their paths first differ. Files in no such folder are under "".
func bySubfolder(files []storage.Info) map[string][]storage.Info {
	common := files[0].Path
	for _, file := range files {
		for !strings.HasPrefix(file.Path, common) || common != "" && !strings.HasSuffix(common, "/") {
			common = common[:len(common)-1]
		}
	}
	folders := map[string][]storage.Info{}
	for _, file := range files {
		name, _, isFolder := strings.Cut(file.Path[len(common):], "/")
		if !isFolder {
			name = ""
		}
		folders[name] = append(folders[name], file)
	}
	return folders
}

func compareSets(a, b string) int {
	rank := func(name string) string { return strings.Replace(name, "train", "\x00", 1) }
	return strings.Compare(rank(a), rank(b))
}

func (c *conversion) countSet(
	ctx context.Context, name string, inputs [][]storage.Info, profiles []*profile,
) (set, error) {
	if len(inputs) == 2 && c.Reading.MaxBadRows > 0 {
		return set{},
			errors.New("skipping a row would pair later images with the wrong labels; leave --max-bad-rows out")
	}
	found := set{name: name, files: inputs}
	var rowsByFile []map[string]int
	for i, files := range inputs {
		size, err := c.profileFiles(ctx, files, profiles[i])
		if err != nil {
			return set{}, err
		}
		found.rows = size.rows
		found.bytes += size.bytes
		rowsByFile = append(rowsByFile, size.rowsByFile)
		found.inputs = append(found.inputs, c.recordsOf(files, profiles[i]))
	}
	found.rowsByFile = rowsByFile[0]
	if len(inputs) == 1 {
		return found, nil
	}
	images, labels := inputs[0], inputs[1]
	if len(images) != len(labels) {
		return set{}, fmt.Errorf("%s has %s and %s has %d, but they pair up one by one",
			folderOf(images[0].Path), plural.Count(len(images), "file"), folderOf(labels[0].Path), len(labels))
	}
	for i := range images {
		if some, others := rowsByFile[0][images[i].Path], rowsByFile[1][labels[i].Path]; some != others {
			return set{}, fmt.Errorf("%s has %d images but %s has %d labels",
				images[i].Path, some, labels[i].Path, others)
		}
	}
	return found, nil
}

// folderOf is like path.Dir, but keeps the two slashes of a scheme.
func folderOf(name string) string { return strings.TrimSuffix(name, "/"+path.Base(name)) }

// recordsOf reads files again after they have been profiled, without repeating any warning.
func (c *conversion) recordsOf(files []storage.Info, seen *profile) input {
	return func(context.Context) (stream, error) {
		options := c.Reading
		if seen.text == nil && seen.table == nil && c.copiesRecords() {
			options.Format = scan.RawTFRecord
		}
		return &recordStream{records: c.newRecordReader(files, options, notice.Silent(), seen.table.read())}, nil
	}
}

type recordStream struct {
	records *recordReader
	pending recordSlice
}

func (s *recordStream) ready(ctx context.Context) (_ int, err error) {
	if s.pending.Len() == 0 {
		s.pending, err = s.records.Next(ctx)
	}
	return s.pending.Len(), err
}

func (s *recordStream) take(rows int) (rowSlice, error) {
	var taken undecodedRecords
	taken.recordSlice, s.pending = s.pending.Cut(rows)
	return taken, nil
}

func (s *recordStream) close() { s.records.Close() }

type undecodedRecords struct{ recordSlice }

func (p undecodedRecords) decode(with *decoder) (_ []byte, err error) {
	if with.records == nil {
		with.records, err = scan.NewHeapDecoder(scan.Config{Features: with.features}, with.rows)
		if err != nil {
			return nil, err
		}
	}
	with.references = p.appendRows(with.references[:0])
	return with.records.Decode(with.references)
}

func (p undecodedRecords) errorAt(row int, cause error) error { return p.ErrorAt(row, cause) }
