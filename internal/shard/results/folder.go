// Package results keeps the folder that a feed's results go to. [Open] prepares the folder, and a [Part]
// writes one piece's results into it.
//
//	_manifest.json        what is being written; it comes first
//	_schema.json          the columns of Parquet parts; it comes before the first of them
//	part-<n>.<format>     the results of the input's nth piece, unless that has no rows
//	_skipped-<n>.jsonl    the bad rows of that piece; it comes before its part
//	_ledger/              for files that are watched, unless the feed has a ledger of its own
//	_SUCCESS              it comes last
package results

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	formatName    = "treadle-results"
	formatVersion = 1

	manifestName = "_manifest.json"
	successName  = "_SUCCESS"
	ledgerName   = "_ledger"

	// StreamDigits is the width of a part's number where there is no telling how many will come.
	StreamDigits = 10
)

// What to do with an output that exists.
const (
	Refuse    = "error"
	Resume    = "resume"
	Overwrite = "overwrite"
)

var (
	partName = regexp.MustCompile(`^part-(\d+)\.\w+$`)
	tempName = regexp.MustCompile(`^\.(part-|_).*\.tmp$`)
)

// Output is what the user has asked for.
type Output struct {
	Path   string `json:"path"`
	Format string `json:"format"`
	Mode   string `json:"mode"`
}

// OwnLedger is where an output keeps the ledger of a feed that has none.
func (o Output) OwnLedger() string { return storage.Join(o.Path, ledgerName) }

// A Manifest says how an output's parts come about.
type Manifest struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Job lets a retry know its own output. It is job/iteration or, if the feed is not shared, job/task/iteration.
	Job   string `json:"job"`
	Parts string `json:"parts"`
	// Digits is the width of their numbers.
	Digits int `json:"digits"`
	// Either Ledger has the inputs, or Files does, and Reading is a digest of how they are read.
	Ledger  string     `json:"ledger,omitempty"`
	Reading string     `json:"reading,omitempty"`
	Files   []unit.Cut `json:"files,omitempty"`
}

// A Folder is an output that is ready for parts.
type Folder struct {
	Names
	// Manifest is an earlier job's, if that is being resumed.
	Manifest Manifest
	// Found has the numbers of the parts that were there.
	Found map[int]bool

	store *storage.Store
	// schema is nil until a writer has asked for it.
	schemaLock sync.Mutex
	schema     []encode.Column
}

// Open makes an output ready for what wanted describes: it starts it, resumes it, clears it or refuses.
func Open(ctx context.Context, store *storage.Store, output Output, wanted Manifest) (*Folder, error) {
	wanted.Format = formatName
	wanted.Version = formatVersion
	wanted.Parts = output.Format
	entries, err := listOutput(ctx, store, output.Path)
	if err != nil {
		return nil, err
	}
	earlier, unreadable := readManifest(ctx, store, output.Path, entries)
	sharesLedger := earlier != nil && earlier.Ledger == wanted.Ledger && wanted.Ledger != "" &&
		wanted.Ledger != output.OwnLedger()
	isRetry := earlier != nil && earlier.Job == wanted.Job
	switch {
	case !slices.ContainsFunc(entries, isContent):
	case output.Mode != Resume && earlier != nil && areOfTwoTasks(earlier.Job, wanted.Job):
		return nil, fmt.Errorf("%s has the results of another task of this job; %s", output.Path, ownFolderAdvice)
	case output.Mode == Overwrite && !isRetry && sharesLedger:
		return nil, fmt.Errorf(`the ledger %s says that the results in %s are done, so they would not be made again; `+
			`remove the ledger's folder and that one, or use mode="resume"`, wanted.Ledger, output.Path)
	case output.Mode == Overwrite && !isRetry:
		if err := clearFolder(ctx, store, output.Path, entries); err != nil {
			return nil, err
		}
	case output.Mode == Refuse && !isRetry && !sharesLedger:
		return nil, fmt.Errorf(`%s exists already; `+
			`give another path, mode="resume" to finish it, or mode="overwrite" to replace it`, output.Path)
	case earlier == nil:
		return nil, fmt.Errorf(`%s cannot be resumed: %w; give another path, or mode="overwrite"`,
			output.Path, unreadable)
	default:
		if difference := earlier.difference(wanted); difference != "" {
			return nil, fmt.Errorf(`%s cannot be resumed, since %s; give another path, or mode="overwrite"`,
				output.Path, difference)
		}
		// Fingerprints are not stored, so this job's listing supplies them.
		for i, file := range wanted.Files {
			earlier.Files[i].Fingerprint = file.Fingerprint
		}
		return newFolder(store, output.Path, *earlier, numbersIn(entries, earlier.Digits)), nil
	}
	err = store.MakeFolder(ctx, output.Path)
	if err == nil {
		err = store.Write(ctx, storage.Join(output.Path, manifestName), wanted.encode)
	}
	return newFolder(store, output.Path, wanted, nil), err
}

const ownFolderAdvice = "give each task a folder of its own, or have the tasks share the feed"

// areOfTwoTasks says that the Jobs of two manifests are those of unshared feeds, in different tasks of one job.
func areOfTwoTasks(one, other string) bool {
	a, b := strings.Split(one, "/"), strings.Split(other, "/")
	return len(a) == 3 && len(b) == 3 && a[0] == b[0] && a[1] != b[1]
}

// originOf returns the Job of a folder's manifest, or "" if it has none. It reads no further, since the files that
// follow may be millions.
func originOf(ctx context.Context, store *storage.Store, folder string) (string, error) {
	file, err := store.Open(ctx, storage.Join(folder, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // it was only read
	decoder := json.NewDecoder(file)
	_, err = decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		var value any
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if job, isText := value.(string); isText && key == "job" {
			return job, nil
		}
	}
	return "", err
}

// encode writes the manifest one file at a time, since there may be millions.
func (m *Manifest) encode(to io.Writer) error {
	head, buffered := *m, bufio.NewWriterSize(to, 64<<10)
	head.Files = nil
	text, err := json.Marshal(head)
	pending, separator := bytes.TrimSuffix(text, []byte("}")), `,"files":[`
	for i := 0; i < len(m.Files) && err == nil; i++ {
		_, _ = buffered.Write(append(pending, separator...)) // Flush reports a failure
		pending, err = json.Marshal(&m.Files[i])
		separator = ","
	}
	if len(m.Files) > 0 {
		pending = append(pending, ']')
	}
	_, _ = buffered.Write(append(pending, "}\n"...)) // as above
	return errors.Join(err, buffered.Flush())
}

// Reopen gives an output that this job has opened before, as it is now.
func Reopen(ctx context.Context, store *storage.Store, path string) (*Folder, error) {
	entries, err := listOutput(ctx, store, path)
	if err != nil {
		return nil, err
	}
	manifest, err := readManifest(ctx, store, path, entries)
	if err != nil {
		return nil, fmt.Errorf("the results in %s cannot be carried on: %w", path, err)
	}
	return newFolder(store, path, *manifest, numbersIn(entries, manifest.Digits)), nil
}

func newFolder(store *storage.Store, path string, manifest Manifest, found map[int]bool) *Folder {
	names := Names{path, manifest.Parts, manifest.Digits, manifest.Job}
	return &Folder{Names: names, Manifest: manifest, Found: found, store: store}
}

func listOutput(ctx context.Context, store *storage.Store, path string) ([]storage.Info, error) {
	found, err := store.Stat(ctx, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !found.IsDir:
		return nil, fmt.Errorf("%s is a file, and results go in a folder; give another path", path)
	}
	return store.List(ctx, path)
}

// isContent passes over what a killed writer leaves, and a ledger that the user keeps in the folder.
func isContent(entry storage.Info) bool {
	return !tempName.MatchString(entry.Name()) && !strings.HasPrefix(entry.Name(), ledgerName+"-")
}

func readManifest(ctx context.Context, store *storage.Store, folder string, entries []storage.Info) (*Manifest, error) {
	if !slices.ContainsFunc(entries, func(entry storage.Info) bool { return entry.Name() == manifestName }) {
		return nil, errors.New("it has no " + manifestName + ", so feed.results did not write it")
	}
	content, err := store.ReadFile(ctx, storage.Join(folder, manifestName))
	if err != nil {
		return nil, err
	}
	var manifest Manifest
	if json.Unmarshal(content, &manifest) != nil || manifest.Format != formatName {
		return nil, errors.New("its " + manifestName + " is damaged")
	}
	if manifest.Version > formatVersion {
		return nil, fmt.Errorf("it is of version %d, from a later release of Treadle", manifest.Version)
	}
	return &manifest, nil
}

// difference says why an output cannot be resumed, or returns "". It ignores how files are cut, which depends on the
// number of workers.
func (m *Manifest) difference(now Manifest) string {
	switch {
	case m.Parts != now.Parts:
		return fmt.Sprintf("it was written with format=%q", m.Parts)
	case m.Ledger != now.Ledger && m.Ledger == "":
		return "it was written without watch= or ledger="
	case m.Ledger != now.Ledger:
		return "it was written with the ledger " + m.Ledger
	}
	paths := func(file unit.Cut) []string { return append([]string{file.Path}, file.Joined...) }
	for i := range max(len(m.Files), len(now.Files)) {
		switch {
		case i < len(m.Files) && i < len(now.Files) && slices.Equal(paths(m.Files[i]), paths(now.Files[i])):
			if m.Files[i].Size != now.Files[i].Size || m.Files[i].Time != now.Files[i].Time {
				return "the input " + strings.Join(paths(m.Files[i]), " or ") + " has changed"
			}
		case i < len(m.Files) && !slices.ContainsFunc(now.Files[i:], func(file unit.Cut) bool {
			return file.Path == m.Files[i].Path
		}):
			return m.Files[i].Path + " is no longer among the inputs"
		default:
			return "the inputs have changed at " + now.Files[i].Path
		}
	}
	if m.Reading != now.Reading {
		return "it was written with other features, or other arguments for reading them"
	}
	return ""
}

func clearFolder(ctx context.Context, store *storage.Store, folder string, entries []storage.Info) error {
	for _, entry := range entries {
		if entry.IsDir && !strings.HasPrefix(entry.Name(), "_") {
			return fmt.Errorf("%s holds the folder %s, which results never do, so it is not overwritten; "+
				"check the path, or remove it yourself", folder, entry.Name())
		}
	}
	// Whatever a kill leaves must neither look complete nor be resumed.
	for _, first := range []string{successName, manifestName} {
		if err := store.RemoveAll(ctx, storage.Join(folder, first)); err != nil {
			return err
		}
	}
	return removeEach(ctx, store, entries)
}

func numbersIn(entries []storage.Info, digits int) map[int]bool {
	numbers := map[int]bool{}
	for _, entry := range entries {
		if match := partName.FindStringSubmatch(entry.Name()); match != nil && len(match[1]) == digits {
			number, _ := strconv.Atoi(match[1]) // they are few digits
			numbers[number] = true
		}
	}
	return numbers
}

// StreamParts gives the numbers of the parts in the output of a feed with a ledger, if that still exists.
func StreamParts(ctx context.Context, store *storage.Store, path string) (map[int]bool, error) {
	entries, err := listOutput(ctx, store, path)
	return numbersIn(entries, StreamDigits), err
}

// MarkIncomplete removes _SUCCESS. It must be called before a part is added.
func (f *Folder) MarkIncomplete(ctx context.Context) error {
	return f.store.RemoveAll(ctx, storage.Join(f.Folder, successName))
}

// MarkComplete writes _SUCCESS, after removing the temporary files of writers that were killed. It fails if the
// folder is no longer these results', as when two writers have each found it empty.
func (f *Folder) MarkComplete(ctx context.Context) error {
	origin, err := originOf(ctx, f.store, f.Folder)
	if err != nil {
		return fmt.Errorf("cannot read the %s of %s: %w", manifestName, f.Folder, err)
	}
	if origin != f.Origin {
		return fmt.Errorf("another task or job has replaced or removed the %s of %s, so its parts may be mixed; "+
			`%s, and run again with mode="overwrite"`, manifestName, f.Folder, ownFolderAdvice)
	}
	entries, err := f.store.List(ctx, f.Folder)
	if err != nil {
		return err
	}
	temporaries := slices.DeleteFunc(entries, func(entry storage.Info) bool {
		return !tempName.MatchString(entry.Name())
	})
	if err := removeEach(ctx, f.store, temporaries); err != nil {
		return err
	}
	return f.store.WriteFile(ctx, storage.Join(f.Folder, successName), nil)
}

// Retract removes a piece's part. The part of a stream is only set aside, since its input may have gone.
func (f *Folder) Retract(ctx context.Context, number int) error {
	// Another task that has resumed the folder may have taken this part for good.
	if err := f.MarkIncomplete(ctx); err != nil {
		return err
	}
	if f.Manifest.Ledger != "" {
		aside := storage.Join(f.Folder, "_doubtful-"+path.Base(f.part(number)))
		if err := f.store.Rename(ctx, f.part(number), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return removeEach(ctx, f.store, []storage.Info{{Path: f.part(number)}, {Path: f.skipped(number)}})
}

// Shortfalls returns the folders that are incomplete. A folder that has its _SUCCESS is complete whatever its count
// says, since a writer may have died before it could send the last count. That of other results at the same path,
// as on the master's own disk, proves nothing.
func Shortfalls(ctx context.Context, store *storage.Store, counts []partcount.Count) []partcount.Shortfall {
	var shortfalls []partcount.Shortfall
	for _, count := range counts {
		if count.IsComplete {
			continue
		}
		var origin string
		_, err := store.Stat(ctx, storage.Join(count.Folder, successName))
		if err == nil {
			origin, err = originOf(ctx, store, count.Folder)
		}
		if err != nil || origin != count.Origin {
			shortfalls = append(shortfalls, count.Shortfall)
		}
	}
	return shortfalls
}
