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
}

// NewScreen returns a screen. Without a pruner, it wants every folder.
func NewScreen(store *storage.Store, pruner Pruner) *Screen {
	return &Screen{store: store, pruner: pruner}
}

// Find is like [FindFiles], but leaves out the unwanted folders. A path may have no files if that is why.
func (s *Screen) Find(ctx context.Context, paths []string) (*Files, error) {
	return findFiles(ctx, s.store, paths, s)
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
