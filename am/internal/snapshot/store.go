package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
)

const formatVersion = 1

// A Snapshot is a master's state, with every change up to Sequence.
type Snapshot struct {
	Sequence   control.SequenceNumber
	Job, Feeds json.RawMessage
	Listings   []*unit.Listing `json:"-"`
	PartCounts []partcount.Count
}

type snapshotFile struct {
	Version int
	Snapshot
	ListingNames []string
}

// A Store keeps snapshots in a job's staging folder. It is not safe for concurrent use.
//
//	snapshot-<attempt>      replaced whole; a master that has been replaced cannot touch the next one's
//	listing-<attempt>-<n>   the files of a feed, which may be millions and never change
type Store struct {
	files   *storage.Store
	folder  string
	attempt int

	names   map[*unit.Listing]string
	written int
}

// NewStore returns the snapshot store of an attempt.
func NewStore(files *storage.Store, folder string, attempt int) *Store {
	return &Store{files: files, folder: folder, attempt: attempt, names: map[*unit.Listing]string{}}
}

func (s *Store) path(attempt int) string {
	return storage.Join(s.folder, fmt.Sprint("snapshot-", attempt))
}

// Save replaces this attempt's snapshot. Each listing is written once, and removed when no longer needed.
func (s *Store) Save(ctx context.Context, state Snapshot) error {
	file := snapshotFile{Version: formatVersion, Snapshot: state}
	for _, listing := range state.Listings {
		if s.names[listing] == "" {
			s.written++
			name := fmt.Sprintf("listing-%d-%d", s.attempt, s.written)
			if err := s.files.Write(ctx, storage.Join(s.folder, name), listing.Pack); err != nil {
				return err
			}
			s.names[listing] = name
		}
		file.ListingNames = append(file.ListingNames, s.names[listing])
	}
	content, err := json.Marshal(file)
	if err == nil {
		err = s.files.WriteFile(ctx, s.path(s.attempt), content)
	}
	for listing, name := range s.names {
		if err == nil && !slices.Contains(state.Listings, listing) {
			delete(s.names, listing)
			// One that stays is removed with the staging folder.
			_ = s.files.RemoveAll(ctx, storage.Join(s.folder, name))
		}
	}
	return err
}

// Load returns the last snapshot of the earlier attempts, or nil if they saved none.
func (s *Store) Load(ctx context.Context) (*Snapshot, error) {
	for attempt := s.attempt - 1; attempt > 0; attempt-- {
		content, err := s.files.ReadFile(ctx, s.path(attempt))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var file snapshotFile
		if json.Unmarshal(content, &file) != nil || file.Version != formatVersion {
			return nil, fmt.Errorf("%s is damaged", s.path(attempt))
		}
		for _, name := range file.ListingNames {
			packed, err := s.files.ReadFile(ctx, storage.Join(s.folder, name))
			if err != nil {
				return nil, err
			}
			listing, err := unit.Unpack(bytes.NewReader(packed))
			if err != nil {
				return nil, err
			}
			file.Listings = append(file.Listings, listing)
			s.names[listing] = name
		}
		return &file.Snapshot, nil
	}
	return nil, nil
}
