package list

import (
	"context"
	"errors"
	"iter"
	"path"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

// maxAskedPartitions bounds the key=value folders that are asked whether they are tables themselves, which few are.
const maxAskedPartitions = 32

// A tableSearch finds the tables that files belong to. Most of what it needs has shown up in the listings that found
// the files. It asks storage about the other folders above them, once each. Its maps have clean paths.
type tableSearch struct {
	mu sync.Mutex
	// marked has the folders in which a listing has shown a marker.
	marked map[string]*tableFormat
	// listed has the folders of which all entries have been seen, and walked the prefix of each deep listing.
	listed map[string]bool
	walked map[string]string
	// absent has the answers that storage has given.
	absent          map[question]bool
	askedPartitions map[string]bool
}

// A question is whether a folder is a table of some format.
type question struct {
	folder string
	format *tableFormat
}

// A doubt is a question that has yet to be asked, with a file that depends on it.
type doubt struct {
	question
	file string
}

func newTableSearch() *tableSearch {
	return &tableSearch{
		marked: map[string]*tableFormat{}, listed: map[string]bool{}, walked: map[string]string{},
		absent: map[question]bool{}, askedPartitions: map[string]bool{},
	}
}

// NoteEntry takes anything that a listing of a folder has given, by its path within the folder.
func (s *Screen) NoteEntry(folder string, entry storage.Info) {
	if s == nil || !entry.IsDir && !strings.Contains(entry.Path, "/") {
		return
	}
	relative := "/" + entry.Path
	if entry.IsDir {
		relative += "/"
	}
	for _, format := range markedFormats {
		if above, _, isMarked := strings.Cut(relative, "/"+format.marker+"/"); isMarked {
			s.tables.mu.Lock()
			s.tables.marked[storage.Join(folder, above)] = format
			s.tables.mu.Unlock()
		}
	}
}

// NoteListing says that NoteEntry has had all of a folder's entries that start with prefix, and if isDeep all that is
// below them.
func (s *Screen) NoteListing(folder, prefix string, isDeep bool) {
	if s == nil {
		return
	}
	folder = storage.Join(folder)
	s.tables.mu.Lock()
	defer s.tables.mu.Unlock()
	if prefix == "" {
		s.tables.listed[folder] = true
	}
	if isDeep {
		s.tables.walked[folder] = prefix
	}
}

// RefuseTables returns a refusal if one of the files belongs to a Delta, Iceberg, Hudi, Hive ACID or streaming table.
// It must not run beside a listing.
func (s *Screen) RefuseTables(ctx context.Context, files iter.Seq[string]) error {
	var doubts []doubt
	isRaised, previous := map[question]bool{}, ""
	for file := range files {
		folder, name := path.Split(file)
		if strings.HasSuffix(folder, "/"+icebergMetadata+"/") && icebergVersion.MatchString(name) {
			return iceberg.refuse(storage.Join(folder, ".."), icebergMetadata, file)
		}
		if folder == previous {
			continue
		}
		previous = folder
		questions, err := s.tables.lookUp(file)
		if err != nil {
			return err
		}
		for _, each := range questions {
			if !isRaised[each] && !s.tables.absent[each] {
				isRaised[each] = true
				doubts = append(doubts, doubt{each, file})
			}
		}
	}
	return s.resolve(ctx, doubts)
}

// lookUp goes through the folders above a file. It refuses a table that is known, and returns what is still to be
// asked.
func (t *tableSearch) lookUp(file string) (questions []question, refusal error) {
	plainFolders := 0
	for folder := range foldersAbove(file) {
		name := path.Base(folder)
		if format := t.marked[folder]; format != nil {
			return nil, format.refuse(folder, format.marker, file)
		}
		if isACID(name, path.Base(file)) {
			return nil, hiveACID.refuse(storage.Join(folder, ".."), name, file)
		}
		isPartition := strings.Contains(name, "=")
		if !t.isListed(folder) && (!isPartition || t.mayAskPartition(folder)) {
			for _, format := range markedFormats {
				if plainFolders <= format.reach {
					questions = append(questions, question{folder, format})
				}
			}
		}
		if name == icebergData {
			questions = append(questions, question{storage.Join(folder, ".."), iceberg})
		}
		if !IsData(name) { // no table has its rows in a hidden folder
			break
		}
		if !isPartition {
			plainFolders++
		}
	}
	return questions, nil
}

// foldersAbove yields the clean paths of the folders that a file or folder is in, from the nearest to the root.
func foldersAbove(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		at := storage.Parse(name)
		for at.Path = path.Clean(at.Path); at.Path != path.Dir(at.Path); {
			at.Path = path.Dir(at.Path)
			if !yield(at.String()) {
				return
			}
		}
	}
}

func (t *tableSearch) isListed(folder string) bool {
	if t.listed[folder] || len(t.walked) == 0 {
		return t.listed[folder]
	}
	for above := range foldersAbove(folder) {
		if prefix, isWalked := t.walked[above]; isWalked && strings.HasPrefix(folder, storage.Child(above, prefix)) {
			return true
		}
	}
	return false
}

func (t *tableSearch) mayAskPartition(folder string) bool {
	if len(t.askedPartitions) < maxAskedPartitions {
		t.askedPartitions[folder] = true
	}
	return t.askedPartitions[folder]
}

// resolve asks storage side by side, and refuses the first table.
func (s *Screen) resolve(ctx context.Context, doubts []doubt) error {
	isTable := make([]bool, len(doubts))
	group, asking := errgroup.WithContext(ctx)
	group.SetLimit(storage.ParallelRequests)
	for i, each := range doubts {
		group.Go(func() (err error) {
			isTable[i], err = s.ask(asking, each.question)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, each := range doubts {
		switch {
		case !isTable[i]:
			s.tables.absent[each.question] = true
		case each.format == iceberg:
			return iceberg.refuse(each.folder, icebergMetadata, each.file)
		default:
			return each.format.refuse(each.folder, each.format.marker, each.file)
		}
	}
	return nil
}

var errFound = errors.New("the sign of a table has been found")

// ask takes a folder that may not be read for no table. It fails only if asking again could give an answer.
func (s *Screen) ask(ctx context.Context, asked question) (isTable bool, _ error) {
	marker, isTransient := asked.format.marker, false
	err := s.store.Do(ctx, "look for a table in", asked.folder, func(system storage.Backend, inner string) (err error) {
		stopAt := func(isSign bool) error {
			if isSign {
				isTable = true
				return errFound
			}
			return nil
		}
		_, isFlat := system.(storage.FlatBackend)
		switch {
		case asked.format == iceberg:
			err = system.Scan(ctx, path.Join(inner, icebergMetadata), "", func(entry storage.Info) error {
				return stopAt(icebergVersion.MatchString(entry.Path))
			})
		case isFlat: // there it takes three requests to find that a name does not exist
			err = system.Scan(ctx, inner, marker, func(entry storage.Info) error {
				return stopAt(entry.IsDir && entry.Path == marker)
			})
		default:
			var found storage.Info
			found, err = system.Stat(ctx, path.Join(inner, marker))
			isTable = err == nil && found.IsDir
		}
		isTransient = !isTable && storage.IgnoreMissing(err) != nil && system.IsTransient(err)
		return err
	})
	if isTransient {
		return false, err
	}
	return isTable, ctx.Err()
}
