package list

import (
	"context"
	"errors"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A Verdict says which of the files below a folder are wanted.
type Verdict int

const (
	// Wanted is for all of them.
	Wanted Verdict = iota
	// Unwanted is for none.
	Unwanted
	// Undecided wants the folder's own files, and asks to judge each of its subfolders.
	Undecided
)

// A Pruner judges a folder by its path, before it is listed. It is called from several goroutines.
type Pruner func(folder string) (Verdict, error)

// A refusal is an error of a [Screen].
type refusal struct{ error }

// Refuse marks an error as a refusal.
func Refuse(reason error) error { return refusal{reason} }

// IsRefusal says that an error is about what the folders hold, so that listing them again would not help.
func IsRefusal(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// A Screen decides which of the files that paths name are for a feed to read. It serves one listing or one watch.
type Screen struct {
	store  *storage.Store
	pruner Pruner
	tables *tableSearch
}

// NewScreen returns a screen. Without a pruner, it wants every folder.
func NewScreen(store *storage.Store, pruner Pruner) *Screen {
	return &Screen{store: store, pruner: pruner, tables: newTableSearch()}
}

// Find is like [FindFiles], but leaves out the unwanted folders, and refuses the files of tables that have a log.
// A path may have no files if its folders are unwanted.
func (s *Screen) Find(ctx context.Context, paths []string) (*Files, error) {
	files, err := findFiles(ctx, s.store, paths, s)
	if err != nil {
		return nil, err
	}
	err = s.RefuseTables(ctx, func(yield func(string) bool) {
		for i := range files.Len() {
			if !yield(files.At(i).Path) {
				return
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// Judge asks the pruner about a folder. A nil screen wants every folder.
func (s *Screen) Judge(folder string) (Verdict, error) {
	if s == nil || s.pruner == nil {
		return Wanted, nil
	}
	verdict, err := s.pruner(folder)
	if err != nil {
		return Unwanted, Refuse(err)
	}
	return verdict, nil
}
