package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/formats"
	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A side file lies among the data without being data. Names and sizes pick the few files that may be
// one, and their content is then compared with that of a typical file. That happens before the first
// batch, and again for any file that looks odd when it is opened, as one that arrives in a watch may.

const (
	// maxStems bounds the comparisons and the listings where every name is different.
	maxStems = 16
	// maxPointers bounds the files that are opened to find all the Git LFS pointers that a glob has to leave out.
	maxPointers = 64
)

// A sideFileError is the cause of a DataError about a side file. Unlike other faults of one file, it ends inference
// even if other files have rows.
type sideFileError struct{ error }

// IsSideFile says whether err refuses a side file.
func IsSideFile(err error) bool {
	_, is := errors.AsType[sideFileError](causeOf(err))
	return is
}

// A sideFile is a file that is not data, with the reason for thinking so.
type sideFile struct {
	unit.Unit
	reason error
	// isKnownByName says that all files with its kind of name are taken for side files.
	isKnownByName bool
	// mayBeData says that only its name speaks against it, so it is read if the user singles it out.
	mayBeData bool
}

// A fileStart is the start of a listed file.
type fileStart struct {
	format.Start
	size int64
	// failure is why the file could not be opened.
	failure error
}

func newFileStart(opened *OpenFile) *fileStart {
	return &fileStart{size: opened.listedSize, Start: format.Start{
		Path: opened.Path, Kind: sidefile.KindOf(opened.Path), Head: opened.head, IsWhole: opened.end != nil,
		Format: opened.Format, Layout: opened.Layout,
	}}
}

// readStart returns nil for a file that cannot be read at all.
func (r *Reader) readStart(ctx context.Context, from *Input, listed unit.Unit) *fileStart {
	opened, err := r.openHead(ctx, from, Target{Path: listed.Path, Size: listed.Size, Expected: HeadOnly})
	if opened == nil {
		return nil
	}
	opened.Close()
	if err != nil && !IsDataError(err) {
		return nil
	}
	found := newFileStart(opened)
	found.failure = err
	return found
}

// CheckListing refuses a side file among the unusual files of the coordinator's listing. If that listing has
// failed, it returns the failure, unless a side file explains it.
func (r *Reader) CheckListing(ctx context.Context, listing unit.Overview, failure error) error {
	if failure == nil {
		return r.CheckUnusual(ctx, r.Inputs[0], listing.Typical, listing.Unusual)
	}
	if len(r.Inputs) > 1 { // a side file may be why the inputs do not pair up
		if err := r.CheckPaths(ctx); err != nil {
			return err
		}
	}
	return failure
}

// CheckPaths lists the inputs itself, and refuses a side file among them. If the listing fails and has not
// refused anything, that is left for the feed's own listing to report.
func (r *Reader) CheckPaths(ctx context.Context) error {
	for _, from := range r.Inputs {
		files, refusal := r.listPresent(ctx, from)
		if refusal != nil {
			return refusal
		}
		typical, unusual := unit.PickUnusual(files)
		if r.Config.Watch { // a file may be half written, so only its name can tell yet
			unusual = slices.DeleteFunc(unusual, func(file unit.Unit) bool {
				return sidefile.KindOf(file.Path).Role == ""
			})
		}
		if err := r.CheckUnusual(ctx, from, typical, unusual); err != nil {
			return err
		}
	}
	return nil
}

// CheckUnusual compares the unusual files of an input with a typical one, and refuses the first side file.
func (r *Reader) CheckUnusual(ctx context.Context, from *Input, typical unit.Unit, unusual []unit.Unit) error {
	if len(unusual) == 0 {
		return nil
	}
	if sideFiles := r.findSideFiles(ctx, from, typical, unusual); len(sideFiles) > 0 {
		return r.RefuseSideFile(ctx, from, sideFiles[0].Unit)
	}
	return nil
}

// checkOpened takes a file with the error of recognising it, which may be nil. It returns that error, unless the
// file is a side file.
func (r *Reader) checkOpened(ctx context.Context, opened *OpenFile, from *Input, failure error) error {
	if failure != nil && !IsDataError(failure) || !opened.HasBytes() || opened.listedSize == 0 {
		return failure
	}
	own := newFileStart(opened)
	if failure == nil && own.Kind.Role == "" && !own.IsOtherData() && !own.IsEmpty() {
		from.first.CompareAndSwap(nil, own)
	}
	first := from.first.Load()
	var isSuspect bool
	switch {
	case failure != nil:
		// Without features, the failure may only mean that the file's header is in doubt.
		isSuspect = isLFSPointer(failure) ||
			(own.Kind.Role != "" || len(from.features) > 0 || isNoTable(failure)) && !from.cleared.has(own.Kind)
	case own.IsOtherData():
		isSuspect = !from.cleared.has(own.Kind)
	case own.Kind.Role == "" && (first == nil || own.Kind == first.Kind), from.alike.has(own.Kind):
		return nil
	case own.Kind.Role != "" && len(own.Keys()) == 0:
		isSuspect = !from.cleared.has(own.Kind)
	default:
		isUnlike := first != nil && (own.DifferenceFrom(&first.Start, from.features) != nil ||
			first.DifferenceFrom(&own.Start, from.features) != nil)
		if !isUnlike {
			from.alike.add(own.Kind)
		}
		isSuspect = isUnlike && !from.cleared.has(own.Kind)
	}
	if !isSuspect {
		return failure
	}
	suspects := []unit.Unit{unit.Whole(opened.Path, opened.listedSize)}
	if first != nil {
		suspects = append(suspects, unit.Whole(first.Path, first.size))
	}
	if err := r.RefuseSideFile(ctx, from, suspects...); err != nil {
		return err
	}
	from.cleared.add(own.Kind)
	return failure
}

// A kindSet holds kinds of names. Once it has many, it tells new ones apart only by their suffixes.
type kindSet struct {
	mu    sync.Mutex
	kinds map[sidefile.Kind]bool
}

func (s *kindSet) has(kind sidefile.Kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kinds[s.coarsened(kind)]
}

func (s *kindSet) add(kind sidefile.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kinds == nil {
		s.kinds = map[sidefile.Kind]bool{}
	}
	s.kinds[s.coarsened(kind)] = true
}

func (s *kindSet) coarsened(kind sidefile.Kind) sidefile.Kind {
	if len(s.kinds) >= maxStems && !kind.IsDoubtful && !s.kinds[kind] {
		kind.Stem = ""
	}
	return kind
}

// findSideFiles compares unusual files with the one that was picked as typical, whose path is empty if there is
// none.
func (r *Reader) findSideFiles(
	ctx context.Context, from *Input, picked unit.Unit, unusual []unit.Unit,
) (sideFiles []sideFile) {
	apart := from.WithFeatures(from.features)
	apart.isJoined = from.isJoined
	candidates := slices.Concat([]unit.Unit{picked}, unusual)
	ctx, stop := r.PrefetchStarts(ctx, from, candidates, HeadOnly)
	defer stop()
	typical := r.findTypical(ctx, apart, candidates)
	if typical != nil && picked.Path != "" && typical.Path != picked.Path {
		unusual = append(slices.Clip(unusual), picked)
	}
	for _, each := range unusual {
		own := r.readStart(ctx, apart, each)
		if own == nil || len(own.Head) == 0 {
			continue // the worker that reads it will report any error
		}
		reason := r.whySideFile(from, own, typical)
		if reason == nil {
			continue
		}
		renamed := *own
		renamed.Kind.Role, renamed.Kind.IsDoubtful = "", false
		mayBeData := typical != nil && own.failure == nil && r.whySideFile(from, &renamed, typical) == nil
		// A shell names every file, so only one that is named beside a glob has been singled out.
		if mayBeData && from.isNamed(own.Path) && !from.isNamed(typical.Path) {
			continue
		}
		isKnownByName := !isLFSPointer(own.failure) && (typical == nil || own.Kind != typical.Kind)
		sideFiles = append(sideFiles, sideFile{each, reason, isKnownByName, mayBeData})
	}
	return sideFiles
}

// isNamed says that one of the paths ends in the file's own name.
func (in *Input) isNamed(file string) bool {
	return slices.ContainsFunc(in.Paths, func(given string) bool { return path.Base(given) == path.Base(file) })
}

// findTypical returns the first candidate that is not plainly a side file itself. Opening it makes it the input's
// reference file.
func (r *Reader) findTypical(ctx context.Context, from *Input, candidates []unit.Unit) (first *fileStart) {
	for _, candidate := range candidates {
		if candidate.Path == "" || sidefile.KindOf(candidate.Path).Role != "" {
			continue
		}
		typical := r.readStart(ctx, from, candidate)
		if typical == nil || !isNoTable(typical.failure) && !typical.IsOtherData() {
			return typical
		}
		first = cmp.Or(first, typical)
	}
	return first
}

// whySideFile returns the reason why a file is a side file, or nil if it is data. The typical file may be nil.
func (r *Reader) whySideFile(from *Input, own, typical *fileStart) error {
	switch {
	case isLFSPointer(own.failure):
		return formats.ErrLFSPointer
	case own.Kind.Role != "":
		return r.whySideFileByName(from, own, typical)
	case typical == nil || typical.failure != nil || own.Path == typical.Path:
		return nil
	case own.failure == nil:
		return own.DifferenceFrom(&typical.Start, from.features)
	case own.Format == typical.Format && formats.IsColumnar(own.Format) && !isNoTable(own.failure):
		return nil // a table's columns may change, and its reader says what to do about that
	// Without features, one text file among others may only be in doubt about its header.
	case isNoTable(own.failure) || own.Kind != typical.Kind && (len(from.features) > 0 || len(typical.Keys()) > 0):
		return fmt.Errorf("this file cannot be read like %s: %w", typical.Path, causeOf(own.failure))
	default:
		return nil
	}
}

// whySideFileByName believes a name such as README.md or stats.pb, unless the file has the data's header or
// Examples like the data's, or the user has asked for nothing but such files.
func (r *Reader) whySideFileByName(from *Input, own, typical *fileStart) error {
	if own.failure == nil && len(own.Keys()) > 0 &&
		(typical == nil || own.DifferenceFrom(&typical.Start, from.features) == nil) {
		return nil
	}
	if typical != nil && own.failure == nil && own.HasHeaderOf(&typical.Start) {
		return nil
	}
	if typical != nil {
		return fmt.Errorf("by its name this is %s, and not data like %s", own.Kind.Role, typical.Path)
	}
	suffix := path.Ext(own.Path)
	isSpeltOut := from.isNamed(own.Path) || suffix != "" && slices.ContainsFunc(from.Paths, func(given string) bool {
		return path.Ext(given) == suffix
	})
	// A watch may have seen no data yet, so there a format says nothing of this file.
	if isSpeltOut || !r.Config.Watch && (r.Config.Format != "" || own.failure != nil) {
		return nil
	}
	return fmt.Errorf("by its name this is %s, and no data lies beside it; if it is data, give a glob that ends in %s",
		own.Kind.Role, batch.PythonString("*"+suffix))
}

// RefuseSideFile lists the input, and returns an error if one of the suspects is a side file. The error suggests a
// glob that also leaves out the other side files.
func (r *Reader) RefuseSideFile(ctx context.Context, from *Input, suspects ...unit.Unit) error {
	files, refusal := r.listPresent(ctx, from)
	if refusal != nil {
		return refusal
	}
	typical, unusual := unit.PickUnusual(files)
	if len(suspects) == 1 && suspects[0].Path == typical.Path { // it cannot be compared with itself
		unusual = append(unusual, files.At(0), files.At(files.Len()-1))
	}
	sideFiles := r.findSideFiles(ctx, from, typical, slices.Concat(suspects, unusual))
	isFirst := func(suspect unit.Unit) bool { return suspect.Path == sideFiles[0].Path }
	if len(sideFiles) == 0 || !slices.ContainsFunc(suspects, isFirst) {
		return nil
	}
	if errors.Is(sideFiles[0].reason, formats.ErrLFSPointer) {
		sideFiles = append(sideFiles, r.findSideFiles(ctx, from, unit.Unit{}, pointerSized(files))...)
	}
	advice := r.adviseLeavingOut(ctx, from, files, sideFiles)
	return &DataError{sideFiles[0].Path, sideFileError{fmt.Errorf("%w%s", sideFiles[0].reason, advice)}}
}

func pointerSized(files unit.Sequence) (found []unit.Unit) {
	for i := 0; i < files.Len() && len(found) < maxPointers; i++ {
		if file := files.At(i); sidefile.MayBePointer(file.Size) {
			found = append(found, file)
		}
	}
	return found
}

// listPresent lists an input, but passes over the paths that cannot be listed, such as those of a watch that do not
// exist yet. The files are never nil.
func (r *Reader) listPresent(ctx context.Context, from *Input) (_ unit.Sequence, refusal error) {
	all, screen := &list.Files{}, list.NewScreen(r.Store, from.Table.Judge)
	for _, given := range from.Paths {
		files, err := screen.Find(ctx, []string{given})
		if list.IsRefusal(err) {
			return unit.Slice(nil), err
		}
		for i := 0; err == nil && i < files.Len(); i++ {
			all.Add(files.At(i))
		}
	}
	return unit.NewListing(all), nil
}

// adviseLeavingOut gives a clause to append to the reason, or "" if no data would be left.
func (r *Reader) adviseLeavingOut(ctx context.Context, from *Input, files unit.Sequence, sideFiles []sideFile) string {
	sidePaths, sideKinds := map[string]bool{}, map[sidefile.Kind]bool{}
	for _, each := range sideFiles {
		sidePaths[each.Path] = true
		if each.isKnownByName {
			sideKinds[sidefile.KindOf(each.Path)] = true
		}
	}
	at := slices.IndexFunc(from.Paths, func(given string) bool {
		return storage.IsWithin(sideFiles[0].Path, given) || list.Covers(given, sideFiles[0].Path)
	})
	replaced, what := from.Paths[max(at, 0)], "the path"
	if storage.IsWithin(replaced, sideFiles[0].Path) { // a shell has expanded a glob
		replaced, what = storage.Join(replaced, ".."), "the only path"
	} else if len(from.Paths) > 1 {
		files, _ = r.listPresent(ctx, NewInput([]string{replaced}, r.Config.Filters, nil)) // it has passed before
		what = "the path, in place of " + replaced
	}
	var kept []string
	leftOut := []string{sideFiles[0].Path}
	for i := range files.Len() {
		switch file := files.At(i); {
		case file.Size == 0 || file.Path == sideFiles[0].Path:
		case sidePaths[file.Path] || sideKinds[sidefile.KindOf(file.Path)] || isPlainlyNoData(file.Path):
			leftOut = append(leftOut, file.Path)
		default:
			kept = append(kept, file.Path)
		}
	}
	if len(kept) == 0 && len(from.Paths) == 1 {
		return ""
	}
	glob := sidefile.Glob(ctx, list.NewScreen(r.Store, from.Table.Judge), replaced, kept, leftOut)
	if glob == "" {
		return "; give paths that leave it out, or start its name with _"
	}
	advice := fmt.Sprintf("; to leave it out, give %s as %s%s",
		batch.PythonString(glob), what, alsoLeftOut(leftOut[1:]))
	if sideFiles[0].mayBeData {
		advice += "; if it is data, give a list of that glob and the file"
	}
	if r.Config.IsStream {
		advice += "; files that arrive later may not match the glob, so it is safer to start this one's name with _"
	}
	return advice
}

// alsoLeftOut names the other files that a glob leaves out, so that the user can see whether any of them is data.
func alsoLeftOut(files []string) string {
	const mostNamed = 3
	if len(files) == 0 {
		return ""
	}
	clause := ", which also leaves out " + strings.Join(files[:min(len(files), mostNamed)], ", ")
	if len(files) > mostNamed {
		clause += fmt.Sprintf(" and %d more", len(files)-mostNamed)
	}
	return clause
}

// isPlainlyNoData covers the side files that were too many to open. Only a .pb may hold Examples.
func isPlainlyNoData(file string) bool {
	kind := sidefile.KindOf(file)
	return kind.Role != "" && kind.Suffix != "pb"
}
