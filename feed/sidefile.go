package feed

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
	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A side file lies among the data without being data. Names and sizes pick the few files that may be
// one, and their content is then compared with that of a typical file. That happens before the first
// batch, and again for any file that looks odd when it is opened, as one that arrives in a watch may.

const (
	// maxStems bounds the comparisons and the listings where every name is different.
	maxStems = 16
	// maxPointers bounds the files that are opened to find all the pointers that a glob has to leave out.
	maxPointers = 64
)

// A sideFileError is the cause of a dataError that no other file's rows can make up for.
type sideFileError struct{ error }

func isSideFile(err error) bool {
	_, is := errors.AsType[sideFileError](causeOf(err))
	return is
}

// An oddFile is a side file, with how that is known.
type oddFile struct {
	split.Split
	reason error
	// hasOddName says that all files with its kind of name are taken for side files.
	hasOddName bool
	// mayBeData says that only its name speaks against it, so it is read if the user singles it out.
	mayBeData bool
}

// vetSurvey refuses a side file among a listing's unusual ones. It takes what Survey has returned.
func (r reader) vetSurvey(ctx context.Context, survey split.Survey, failure error) error {
	if failure == nil {
		return r.vet(ctx, r.inputs[0], survey.Typical, survey.Unusual)
	}
	if len(r.inputs) > 1 { // a side file may be why the inputs do not pair up
		if err := r.vetPaths(ctx); err != nil {
			return err
		}
	}
	return failure
}

// vetPaths takes a listing of its own. Any failure of that is for the feed's listing to report.
func (r reader) vetPaths(ctx context.Context) error {
	for _, from := range r.inputs {
		typical, unusual := split.PickUnusual(r.listPresent(ctx, from))
		if r.spec.Watch { // a file may be half written, so only its name can tell yet
			unusual = slices.DeleteFunc(unusual, func(file split.Split) bool {
				return sidefile.KindOf(file.Path).Role == ""
			})
		}
		if err := r.vet(ctx, from, typical, unusual); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) vet(ctx context.Context, from *input, typical split.Split, unusual []split.Split) error {
	if len(unusual) == 0 {
		return nil
	}
	if odd := r.findOdd(ctx, from, typical, unusual); len(odd) > 0 {
		return r.refuse(ctx, from, odd[0].Split)
	}
	return nil
}

// screen takes the outcome of opening a file. It returns that, unless the file is a side file.
func (r reader) screen(ctx context.Context, opened *openFile, size int64, from *input, failure error) error {
	if _, isData := errors.AsType[*dataError](failure); failure != nil && !isData || len(opened.head) == 0 ||
		size == 0 {
		return failure
	}
	own := newGlimpse(opened, size)
	if failure == nil && own.kind.Role == "" && !own.startsWithoutKeys() && !own.isEmpty() {
		from.first.CompareAndSwap(nil, own)
	}
	first := from.first.Load()
	var isSuspect bool
	switch {
	case failure != nil:
		// Without features, a file may only be in doubt.
		isSuspect = isPointer(failure) ||
			(own.kind.Role != "" || len(from.features) > 0 || isNoTable(failure)) && !from.cleared.has(own.kind)
	case own.startsWithoutKeys():
		isSuspect = !from.cleared.has(own.kind)
	case own.kind.Role == "" && (first == nil || own.kind == first.kind), from.alike.has(own.kind):
		return nil
	case own.kind.Role != "" && len(own.keys()) == 0:
		isSuspect = !from.cleared.has(own.kind)
	default:
		isUnlike := first != nil && (own.differenceFrom(first, from.features) != nil ||
			first.differenceFrom(own, from.features) != nil)
		if !isUnlike {
			from.alike.add(own.kind)
		}
		isSuspect = isUnlike && !from.cleared.has(own.kind)
	}
	if !isSuspect {
		return failure
	}
	suspects := []split.Split{split.Whole(opened.path, size)}
	if first != nil {
		suspects = append(suspects, split.Whole(first.path, first.size))
	}
	if err := r.refuse(ctx, from, suspects...); err != nil {
		return err
	}
	from.cleared.add(own.kind)
	return failure
}

// A kindSet holds kinds of names. Where every name is different, it comes to go by their suffixes.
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

// findOdd compares files with a typical one, whose path is empty if there is none.
func (r reader) findOdd(ctx context.Context, from *input, typical split.Split, unusual []split.Split) (odd []oddFile) {
	r.notices = newNotices(func(string) {})
	apart := from.reading(from.features)
	apart.isJoined = from.isJoined
	usual := r.findUsual(ctx, apart, slices.Concat([]split.Split{typical}, unusual))
	if usual != nil && typical.Path != "" && usual.path != typical.Path {
		unusual = append(slices.Clip(unusual), typical)
	}
	for _, each := range unusual {
		own := r.glimpse(ctx, apart, each)
		if own == nil || len(own.head) == 0 {
			continue // its reader will meet the same
		}
		reason := r.judge(from, own, usual)
		if reason == nil {
			continue
		}
		renamed := *own
		renamed.kind.Role, renamed.kind.IsDoubtful = "", false
		mayBeData := usual != nil && own.failure == nil && r.judge(from, &renamed, usual) == nil
		// A shell names every file, so only one that is named beside a glob has been singled out.
		if mayBeData && from.names(own.path) && !from.names(usual.path) {
			continue
		}
		odd = append(odd, oddFile{
			each, reason, !isPointer(own.failure) && (usual == nil || own.kind != usual.kind), mayBeData,
		})
	}
	return odd
}

// names says that one of the paths ends in the file's own name.
func (in *input) names(file string) bool {
	return slices.ContainsFunc(in.paths, func(given string) bool { return path.Base(given) == path.Base(file) })
}

// findUsual prefers a file that is not plainly a side file itself. That becomes the yardstick.
func (r reader) findUsual(ctx context.Context, from *input, candidates []split.Split) (first *glimpse) {
	for _, candidate := range candidates {
		if candidate.Path == "" || sidefile.KindOf(candidate.Path).Role != "" {
			continue
		}
		usual := r.glimpse(ctx, from, candidate)
		if usual == nil || !isNoTable(usual.failure) && !usual.startsWithoutKeys() {
			return usual
		}
		first = cmp.Or(first, usual)
	}
	return first
}

// judge gives the reason why a file is a side file, if it is. The usual one may be nil.
func (r reader) judge(from *input, own, usual *glimpse) error {
	switch {
	case isPointer(own.failure):
		return errPointer
	case own.kind.Role != "":
		return r.judgeRole(from, own, usual)
	case usual == nil || usual.failure != nil || own.path == usual.path:
		return nil
	case own.failure == nil:
		return own.differenceFrom(usual, from.features)
	// Without features, one text file among others may only be in doubt about its header.
	case isNoTable(own.failure) || own.kind != usual.kind && (len(from.features) > 0 || len(usual.keys()) > 0):
		return fmt.Errorf("this file cannot be read like %s: %w", usual.path, causeOf(own.failure))
	default:
		return nil
	}
}

// judgeRole believes a name such as README.md or stats.pb, unless the file has the data's header or
// Examples like it, or the user has asked for nothing but such files.
func (r reader) judgeRole(from *input, own, usual *glimpse) error {
	if own.failure == nil && len(own.keys()) > 0 && (usual == nil || own.differenceFrom(usual, from.features) == nil) {
		return nil
	}
	if usual != nil && own.failure == nil && own.hasHeaderOf(usual) {
		return nil
	}
	if usual != nil {
		return fmt.Errorf("by its name this is %s, and not data like %s", own.kind.Role, usual.path)
	}
	suffix := path.Ext(own.path)
	isSpeltOut := from.names(own.path) || suffix != "" && slices.ContainsFunc(from.paths, func(given string) bool {
		return path.Ext(given) == suffix
	})
	// A watch may have seen no data yet, so there a format says nothing of this file.
	if isSpeltOut || !r.spec.Watch && (r.spec.Format != "" || own.failure != nil) {
		return nil
	}
	return fmt.Errorf("by its name this is %s, and no data lies beside it; if it is data, give a glob that ends in %s",
		own.kind.Role, batch.PythonString("*"+suffix))
}

// refuse lists the paths, and returns an error if one of the suspects is a side file among them. Its
// glob also leaves out the others that there are.
func (r reader) refuse(ctx context.Context, from *input, suspects ...split.Split) error {
	files := r.listPresent(ctx, from)
	typical, unusual := split.PickUnusual(files)
	odd := r.findOdd(ctx, from, typical, slices.Concat(suspects, unusual))
	if len(odd) == 0 || !slices.ContainsFunc(suspects, func(suspect split.Split) bool {
		return suspect.Path == odd[0].Path
	}) {
		return nil
	}
	if errors.Is(odd[0].reason, errPointer) {
		odd = append(odd, r.findOdd(ctx, from, split.Split{}, pointerSized(files))...)
	}
	return &dataError{
		odd[0].Path, sideFileError{fmt.Errorf("%w%s", odd[0].reason, r.adviseLeavingOut(ctx, from, files, odd))},
	}
}

func pointerSized(files split.Sequence) (found []split.Split) {
	for i := 0; i < files.Len() && len(found) < maxPointers; i++ {
		if file := files.At(i); sidefile.MayBePointer(file.Size) {
			found = append(found, file)
		}
	}
	return found
}

// listPresent passes over the paths that cannot be listed, as those of a watch that do not exist yet.
func (r reader) listPresent(ctx context.Context, from *input) split.Sequence {
	all := &storage.Files{}
	for _, given := range from.paths {
		files, err := r.store.FindFiles(ctx, []string{given})
		for i := 0; err == nil && i < files.Len(); i++ {
			all.Add(files.At(i))
		}
	}
	return split.NewListing(all)
}

// adviseLeavingOut gives a clause to append to the reason, or "" if no data would be left.
func (r reader) adviseLeavingOut(ctx context.Context, from *input, files split.Sequence, odd []oddFile) string {
	oddPaths, oddKinds := map[string]bool{}, map[sidefile.Kind]bool{}
	for _, each := range odd {
		oddPaths[each.Path] = true
		if each.hasOddName {
			oddKinds[sidefile.KindOf(each.Path)] = true
		}
	}
	at := slices.IndexFunc(from.paths, func(given string) bool {
		return storage.IsWithin(odd[0].Path, given) || storage.Covers(given, odd[0].Path)
	})
	replaced, what := from.paths[max(at, 0)], "the path"
	if storage.IsWithin(replaced, odd[0].Path) { // a shell has expanded a glob
		replaced, what = storage.Join(replaced, ".."), "the only path"
	} else if len(from.paths) > 1 {
		files, what = r.listPresent(ctx, newInput([]string{replaced}, nil, false)), "the path, in place of "+replaced
	}
	var kept []string
	leftOut := []string{odd[0].Path}
	for i := range files.Len() {
		switch file := files.At(i); {
		case file.Size == 0 || file.Path == odd[0].Path:
		case oddPaths[file.Path] || oddKinds[sidefile.KindOf(file.Path)] || isPlainlyNoData(file.Path):
			leftOut = append(leftOut, file.Path)
		default:
			kept = append(kept, file.Path)
		}
	}
	if len(kept) == 0 && len(from.paths) == 1 {
		return ""
	}
	glob := sidefile.Glob(ctx, r.store, replaced, kept, leftOut)
	if glob == "" {
		return "; give paths that leave it out, or start its name with _"
	}
	advice := fmt.Sprintf("; to leave it out, give %s as %s%s",
		batch.PythonString(glob), what, alsoLeftOut(leftOut[1:]))
	if odd[0].mayBeData {
		advice += "; if it is data, give a list of that glob and the file"
	}
	if r.spec.isStream() {
		advice += "; files that arrive later may not match the glob, so it is safer to start this one's name with _"
	}
	return advice
}

// alsoLeftOut names the others, so that the user can see whether any of them is data.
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
