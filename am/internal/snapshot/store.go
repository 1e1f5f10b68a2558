package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

const formatVersion = 1

// A Checkpoint is a master's state, up to a stamp.
type Checkpoint struct {
	Stamp               control.Stamp
	Job, Splits, Pieces json.RawMessage
	Listings            []*split.Listing `json:"-"`
	Results             []partcount.Count
}

type stored struct {
	Version int
	Checkpoint
	ListingNames []string
}

// A Shelf keeps checkpoints in a job's staging folder. It is not safe for concurrent use.
//
//	checkpoint-<attempt>       replaced whole; a master that has been replaced cannot touch the next one's
//	listing-<attempt>-<n>      the files of a feed, which may be millions and never change
type Shelf struct {
	store   *storage.Store
	folder  string
	attempt int

	names   map[*split.Listing]string
	written int
}

// NewShelf returns the shelf of an attempt.
func NewShelf(store *storage.Store, folder string, attempt int) *Shelf {
	return &Shelf{store: store, folder: folder, attempt: attempt, names: map[*split.Listing]string{}}
}

func (s *Shelf) path(attempt int) string {
	return storage.Join(s.folder, fmt.Sprint("checkpoint-", attempt))
}

// Save replaces this attempt's checkpoint.
func (s *Shelf) Save(ctx context.Context, state Checkpoint) error {
	form := stored{Version: formatVersion, Checkpoint: state}
	for _, listing := range state.Listings {
		if s.names[listing] == "" {
			s.written++
			name := fmt.Sprintf("listing-%d-%d", s.attempt, s.written)
			if err := s.store.Write(ctx, storage.Join(s.folder, name), listing.Pack); err != nil {
				return err
			}
			s.names[listing] = name
		}
		form.ListingNames = append(form.ListingNames, s.names[listing])
	}
	content, err := json.Marshal(form)
	if err == nil {
		err = s.store.WriteFile(ctx, s.path(s.attempt), content)
	}
	for listing, name := range s.names {
		if err == nil && !slices.Contains(state.Listings, listing) {
			delete(s.names, listing)
			_ = s.store.RemoveAll(ctx, storage.Join(s.folder, name)) // it goes with the folder in any case
		}
	}
	return err
}

// Load gives the last checkpoint of the earlier attempts, or nil.
func (s *Shelf) Load(ctx context.Context) (*Checkpoint, error) {
	for attempt := s.attempt - 1; attempt > 0; attempt-- {
		content, err := s.store.ReadFile(ctx, s.path(attempt))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var form stored
		if json.Unmarshal(content, &form) != nil || form.Version != formatVersion {
			return nil, fmt.Errorf("%s is damaged", s.path(attempt))
		}
		for _, name := range form.ListingNames {
			packed, err := s.store.ReadFile(ctx, storage.Join(s.folder, name))
			if err != nil {
				return nil, err
			}
			listing, err := split.Unpack(bytes.NewReader(packed))
			if err != nil {
				return nil, err
			}
			form.Listings, s.names[listing] = append(form.Listings, listing), name
		}
		return &form.Checkpoint, nil
	}
	return nil, nil
}
