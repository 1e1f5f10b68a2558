package partition

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// NewFilteredTable returns a table of which only the rows that meet a filter are wanted. The filter may be empty.
func NewFilteredTable(paths []string, wanted filter.Filter) *Table {
	table := &Table{paths: paths, filter: make([][]condition, len(wanted))}
	for i, conditions := range wanted {
		for _, given := range conditions {
			table.filter[i] = append(table.filter[i], newCondition(given))
		}
	}
	return table
}

// Narrow applies the table's filter to a file's folders, whose keys match in any case. It returns the conditions on
// other columns, which are nil if all the file's rows are kept, or none.
func (t *Table) Narrow(folders []Folder) (left filter.Filter, keepsAny bool, failure error) {
	if len(t.filter) == 0 {
		return nil, true, nil
	}
	for _, conditions := range t.filter {
		undecided, mayHold, err := narrowList(conditions, File{Folders: folders, IgnoresCase: true})
		switch {
		case err != nil:
			failure = cmp.Or(failure, err)
		case mayHold && len(undecided) == 0:
			return nil, true, nil
		case mayHold:
			left = append(left, undecided)
		}
	}
	return left, len(left) > 0, failure
}

// LooksBeyond says that the filter names a column which is not the key of one of the folders.
func (t *Table) LooksBeyond(folders []Folder) bool {
	return slices.ContainsFunc(slices.Concat(t.filter...), func(each condition) bool {
		_, isFound := File{Folders: folders, IgnoresCase: true}.folder(each.Column)
		return !isFound
	})
}

// Tests says that the filter names a column.
func (t *Table) Tests(column string) bool {
	return slices.ContainsFunc(slices.Concat(t.filter...), func(each condition) bool {
		return strings.EqualFold(each.Column, column)
	})
}

// narrowList does not mind a value that it cannot compare if another condition rules the folder out.
func narrowList(conditions []condition, file File) (undecided []filter.Condition, mayHold bool, failure error) {
	for i := range conditions {
		folder, isFound := file.folder(conditions[i].Column)
		if !isFound {
			undecided = append(undecided, conditions[i].Condition)
			continue
		}
		isMet, err := conditions[i].isMetBy(folder)
		if err == nil && !isMet {
			return nil, false, nil
		}
		failure = cmp.Or(failure, err)
	}
	return undecided, true, failure
}

// Judge is the [list.Pruner] of the table's filter. It notes the folders that it leaves out for [Table.Columns].
func (t *Table) Judge(folder string) (list.Verdict, error) {
	if len(t.filter) == 0 {
		return list.Wanted, nil
	}
	folders, err := t.Folders(storage.Child(folder, "file"))
	var left filter.Filter
	var keepsAny bool
	if err == nil {
		left, keepsAny, err = t.Narrow(folders)
	}
	switch {
	case err != nil:
		return list.Unwanted, fmt.Errorf("%s: %w", folder, err)
	case !keepsAny:
		t.notePruned(folders)
		return list.Unwanted, nil
	case len(left) > 0:
		return list.Undecided, nil
	default:
		return list.Wanted, nil
	}
}

func (t *Table) notePruned(folders []Folder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for _, folder := range folders {
		t.pruned = withFolder(t.pruned, folder, "")
		names = append(names, folder.Name)
	}
	t.lastPruned = max(t.lastPruned, strings.Join(names, "/"))
}

// withPruned adds what the folders that were left out have shown. So feeds with different filters infer the same types,
// as far as they have seen the same names.
func (t *Table) withPruned(columns []Column, firstFile string) []Column {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, pruned := range t.pruned {
		at := slices.IndexFunc(columns, func(column Column) bool { return column.Key == pruned.Key })
		if at < 0 {
			at = len(columns)
			columns = append(columns, Column{Key: pruned.Key, Lacking: firstFile})
		}
		column := &columns[at]
		column.kinds |= pruned.kinds
		column.hasNulls = column.hasNulls || pruned.hasNulls
		column.isListed = column.isListed || pruned.isListed
	}
	return columns
}

// List finds the table's files, without listing the folders that its filter leaves out.
func (t *Table) List(ctx context.Context, store *storage.Store) (*list.Files, error) {
	files, err := list.NewScreen(store, t.Judge).Find(ctx, t.paths)
	if err != nil || files.Len() > 0 {
		return files, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return nil, fmt.Errorf("filters leaves no file of %s; among the folders that it rules out is %s",
		t.paths[0], t.lastPruned)
}
