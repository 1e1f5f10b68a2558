package ledger

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	formatName    = "treadle-ledger"
	formatVersion = 1

	claimKind   = ".claim"
	wholeKind   = ".whole"
	changesKind = ".changes"

	// Segments are compacted into a whole one when there are many. A large ledger may have more, up to what one
	// request lists.
	manySegments, maxSegments = 100, 900
	// The claims of the last few jobs are kept, so that their retries know that they are outdated.
	keptClaims, jobDigits = 16, 12
	// A write is tried for about a minute, which outlasts a NameNode's failover.
	firstPause, lastPause = 250 * time.Millisecond, 32 * time.Second
)

var segmentName = regexp.MustCompile(`^_ledger-(\d{8})-\w+-\d{12}\.(claim|whole|changes)$`)

// ErrTakenOver says that a later job has claimed the ledger. Every later write fails too.
var ErrTakenOver = errors.New("a later job has taken over the ledger; two feeds that run at once need a ledger each")

type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Output  string `json:"output,omitempty"`
	Filters string `json:"filters,omitempty"`
	// Next is the next piece's number. It is stored because the files that used earlier numbers may be forgotten.
	Next int `json:"next"`
}

type segments struct {
	store               *storage.Store
	folder, prefix      string
	written, sinceWhole int
}

// claim starts a new generation of the ledger, which makes every earlier writer fail at its next write.
func claim(ctx context.Context, store *storage.Store, folder, job string) (*segments, error) {
	s := &segments{store: store, folder: folder}
	if err := store.MakeFolder(ctx, folder); err != nil {
		return nil, fmt.Errorf("a ledger is a folder: %w", err)
	}
	names, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	generation, own := 0, fmt.Sprintf("%x", sha256.Sum256([]byte(job)))[:jobDigits]
	if len(names) > 0 {
		if jobOf(names[len(names)-1]) != own && slices.ContainsFunc(names, func(name string) bool {
			return jobOf(name) == own
		}) {
			return nil, fmt.Errorf("%s: %w", folder, ErrTakenOver)
		}
		generation, _ = strconv.Atoi(segmentName.FindStringSubmatch(names[len(names)-1])[1]) // it is eight digits
	}
	s.prefix = fmt.Sprintf("_ledger-%08d-%s%s-", generation+1, own, rand.Text()[:6])
	return s, store.WriteFile(ctx, storage.Join(folder, s.nextName(claimKind)), nil)
}

// jobOf returns the part of a segment's writer that is the same in all retries of a job.
func jobOf(name string) string { return name[len("_ledger-00000000-"):][:jobDigits] }

func (s *segments) nextName(kind string) string {
	s.written++
	return fmt.Sprintf("%s%012d%s", s.prefix, s.written, kind)
}

func (s *segments) list(ctx context.Context) (names []string, _ error) {
	entries, err := s.store.List(ctx, s.folder)
	for _, each := range entries {
		if segmentName.MatchString(each.Name()) {
			names = append(names, each.Name())
		}
	}
	return names, err
}

func (s *segments) load(ctx context.Context) (l *Ledger, err error) {
	// The earlier writer may be removing what its last whole segment outdates.
	for range 3 {
		l, err = s.loadOnce(ctx)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return l, err
}

func (s *segments) loadOnce(ctx context.Context) (*Ledger, error) {
	names, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, claimKind) })
	l, start := InMemory(), -1
	for i, name := range names {
		if strings.HasSuffix(name, wholeKind) {
			start = i
		}
	}
	if len(names) > 0 && start < 0 {
		return nil, fmt.Errorf("the ledger %s has lost its %s file; "+
			"restore that, or remove the folder to read every file again", s.folder, wholeKind)
	}
	for _, name := range names[max(start, 0):] {
		if err := s.read(ctx, storage.Join(s.folder, name), l); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (s *segments) read(ctx context.Context, path string, into *Ledger) error {
	content, err := s.store.ReadFile(ctx, path)
	if err != nil {
		return err
	}
	lines := json.NewDecoder(strings.NewReader(string(content)))
	var head header
	err = lines.Decode(&head)
	if err == nil && head.Format == formatName && head.Version > formatVersion {
		return fmt.Errorf("%s is of version %d, from a later release of Treadle; use that one", path, head.Version)
	}
	into.output, into.filters = head.Output, head.Filters
	into.next = max(into.next, head.Next)
	for err == nil && head.Format == formatName {
		var change entry
		err = lines.Decode(&change)
		if errors.Is(err, io.EOF) {
			return nil
		}
		into.apply(change)
	}
	return fmt.Errorf("%s is damaged; restore it, or remove the ledger's folder to read every file again", path)
}

func (s *segments) needsCompaction(files int) bool {
	return s.sinceWhole >= min(manySegments+files/100, maxSegments)
}

func (s *segments) write(ctx context.Context, head header, changes []entry, whole bool) (err error) {
	head.Format, head.Version = formatName, formatVersion
	name := s.nextName(changesKind)
	if whole {
		name = s.nextName(wholeKind)
	}
	var names []string
	for pause := firstPause; ; pause *= 2 {
		err = s.store.Write(ctx, storage.Join(s.folder, name), func(to io.Writer) error {
			return encode(to, head, changes)
		})
		if err == nil {
			names, err = s.list(ctx)
		}
		if err == nil {
			break
		}
		if pause > lastPause || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
	if len(names) == 0 || names[len(names)-1] != name {
		return fmt.Errorf("%s: %w", s.folder, ErrTakenOver)
	}
	s.sinceWhole++
	if whole {
		s.sinceWhole = 0
		s.removeOutdated(ctx, names[:len(names)-1])
	}
	return nil
}

func (s *segments) removeOutdated(ctx context.Context, names []string) {
	var removals errgroup.Group
	removals.SetLimit(16)
	claimants := map[string]bool{}
	for _, name := range slices.Backward(names) {
		if strings.HasSuffix(name, claimKind) && !claimants[jobOf(name)] && len(claimants) < keptClaims {
			claimants[jobOf(name)] = true
		} else {
			removals.Go(func() error { return s.store.RemoveAll(ctx, storage.Join(s.folder, name)) })
		}
	}
	_ = removals.Wait() // one that stays is passed over
}

func encode(to io.Writer, head header, changes []entry) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	lines := json.NewEncoder(buffered)
	err := lines.Encode(head)
	for i := 0; i < len(changes) && err == nil; i++ {
		err = lines.Encode(changes[i])
	}
	return errors.Join(err, buffered.Flush())
}
