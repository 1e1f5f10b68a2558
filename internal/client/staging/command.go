package staging

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/treadle-ml/treadle/internal/job/archive"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const maxSuggestions = 8

var (
	// literalWord matches a word in which the shell expands nothing.
	literalWord = regexp.MustCompile(`^[\w./+][\w./+@,-]*$`)
	pythonName  = regexp.MustCompile(`^(python|pypy)(\d+(\.\d+)?t?)?$`)
	// systemPath matches the folders in which all nodes of a cluster tend to have the same programs.
	systemPath = regexp.MustCompile(`^/(usr|bin|opt)/`)
)

// checkCommands refuses a command whose program, or whose Python script, is sure to be missing.
// It looks only at how the command starts, since from there on the task may have made files itself.
func (p *Plan) checkCommands() error {
	for _, taskType := range p.manifest.Spec.Types {
		words := strings.Fields(taskType.Command)
		if len(words) == 0 || !literalWord.MatchString(words[0]) || strings.Contains(taskType.Command, "||") {
			continue
		}
		view := containerView(jobmanifest.SelectFor(taskType.Name, p.items, (*item).file))
		// The shell looks for a bare word on the node's PATH.
		if strings.Contains(words[0], "/") {
			err := p.checkProgram(view, words[0])
			if err != nil && taskType.Name == jobspec.TensorBoard && words[0] != p.manifest.Spec.Interpreter {
				return fmt.Errorf(
					"TensorBoard's sidecar cannot start (tony.python-exec-path names its interpreter): %w", err)
			} else if err != nil {
				return err
			}
		}
		arguments := slices.DeleteFunc(words[1:], func(word string) bool { return word == "-u" })
		if pythonName.MatchString(path.Base(words[0])) && len(arguments) > 0 && literalWord.MatchString(arguments[0]) {
			if _, destination := view.resolve(arguments[0]); destination.Kind == archive.Missing {
				return p.missingScript(view, taskType.Name, arguments[0])
			}
		}
	}
	return nil
}

func (p *Plan) checkProgram(view containerView, program string) error {
	holder, destination := view.resolve(program)
	isPython := pythonName.MatchString(path.Base(program)) || program == p.manifest.Spec.Interpreter
	switch {
	case destination.Kind == archive.File, holder == nil && destination.Kind == archive.Link:
		return nil
	case destination.Kind == archive.Link:
		if p.manifest.Local && !exists(destination.Path) {
			return fmt.Errorf("%s in %s is a link to %s, which this machine lacks; "+
				"pack the environment with conda-pack, which includes Python",
				program, holder.title(), destination.Path)
		}
		warning := fmt.Sprintf(
			"%s is a link to %s, which every node must have; conda-pack makes archives that include Python",
			program, destination.Path)
		if !p.manifest.Local && !systemPath.MatchString(destination.Path) && !slices.Contains(p.Warnings, warning) {
			p.Warnings = append(p.Warnings, warning)
		}
		return nil
	case isPython && holder != nil && holder.Name != jobmanifest.SourceName:
		return p.missingInterpreter(holder, program, destination)
	case isPython:
		return fmt.Errorf("the interpreter %s is not among the job's files%s", program, view.suggestInterpreters())
	}
	return p.missingScript(view, "", program)
}

func (p *Plan) missingInterpreter(holder *item, program string, destination archive.Destination) error {
	inside := strings.TrimPrefix(path.Clean(program), holder.Name+"/")
	problem := fmt.Sprintf("the interpreter %s is not in %s", inside, holder.source.Path)
	if destination.Kind == archive.Folder {
		problem = fmt.Sprintf("the interpreter %s in %s is a folder", inside, holder.source.Path)
	} else if holder.Listing.Entries[inside].Kind == archive.Link {
		problem = fmt.Sprintf("the interpreter %s in %s is a link to %s, which the archive lacks",
			inside, holder.source.Path, destination.Path)
	}
	candidates := holder.interpreters()
	if len(candidates) == 0 {
		return errors.New(problem +
			"; it has no bin/python that could run; pack an environment with `zip -ry`, venv-pack or conda-pack")
	}
	if holder.origin != venvFlag || program != p.manifest.Spec.Interpreter {
		return fmt.Errorf("%s; use one of: %s", problem, listSome(joinEach(holder.Name, candidates)))
	}
	folder := path.Dir(candidates[0])
	isElsewhere := func(candidate string) bool { return path.Dir(candidate) != folder }
	if folder != "bin" && !slices.ContainsFunc(candidates, isElsewhere) {
		problem += fmt.Sprintf(", whose one environment is in %s/", path.Dir(folder))
	}
	return fmt.Errorf("%s; set --python_binary_path to one of: %s", problem, listSome(candidates))
}

func (p *Plan) missingScript(view containerView, taskType, script string) error {
	spec, whose := p.manifest.Spec, "the job's"
	if taskType != "" && slices.ContainsFunc(p.items, func(each *item) bool { return each.Type != "" }) {
		whose = "a " + taskType + "'s"
	}
	problem := fmt.Sprintf("%s is not among %s files", script, whose)
	if spec.Source != "" {
		problem = fmt.Sprintf("%s is not in %s %s, nor among %s resources", script, sourceFlag, spec.Source, whose)
	}
	switch near := view.namesNear(path.Clean(script)); {
	case len(near) > 0:
		return fmt.Errorf("%s; did you mean %s?", problem, listSome(near))
	case spec.Source == "":
		return fmt.Errorf("%s; give its folder as %s", problem, sourceFlag)
	}
	return fmt.Errorf("%s; give its path within that folder", problem)
}

func listSome(names []string) string {
	if extra := len(names) - maxSuggestions; extra > 0 {
		return strings.Join(names[:maxSuggestions], ", ") + " and " + plural.Count(extra, "other")
	}
	return strings.Join(names, ", ")
}

func joinEach(folder string, names []string) []string {
	joined := make([]string, len(names))
	for i, name := range names {
		joined[i] = path.Join(folder, name)
	}
	return joined
}

// interpreters lists the Python interpreters in an archive that could run, the least nested first.
func (i *item) interpreters() (found []string) {
	for name := range i.Listing.Entries {
		folder := path.Base(path.Dir(name))
		if (folder == "bin" || folder == ".") && pythonName.MatchString(path.Base(name)) {
			if kind := i.Listing.Resolve(name).Kind; kind == archive.File || kind == archive.Link {
				found = append(found, name)
			}
		}
	}
	slices.SortFunc(found, func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/")), cmp.Compare(a, b))
	})
	return found
}

// A containerView is the items that one type of task gets.
type containerView []*item

// resolve finds where a path leads from the working directory, and which archive holds it. If only the node could
// tell, the destination is a Link and the holder is nil.
func (v containerView) resolve(name string) (holder *item, _ archive.Destination) {
	unknown := archive.Destination{Kind: archive.Link}
	if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") || isReserved(path.Clean(name)) {
		return nil, unknown
	}
	name = path.Clean(name)
	for _, each := range v {
		switch {
		case name == "." || name != each.Name && isWithin(each.Name, name):
			return nil, archive.Destination{Kind: archive.Folder}
		case isWithin(name, each.Name) && each.Archive:
			return each, each.Listing.Resolve("." + strings.TrimPrefix(name, each.Name))
		case name == each.Name:
			return nil, archive.Destination{Kind: archive.File}
		}
	}
	for _, each := range v {
		if each.Name == jobmanifest.SourceName {
			// The runner copies these files into the working directory, from where a link may lead to another item.
			if destination := each.Listing.Resolve(name); !destination.Linked {
				return each, destination
			}
			return nil, unknown
		}
	}
	return nil, archive.Destination{Kind: archive.Missing}
}

func (v containerView) suggestInterpreters() string {
	var found []string
	for _, each := range v {
		if each.Name == jobmanifest.SourceName {
			found = append(found, joinEach(".", each.interpreters())...)
		} else if each.Archive {
			found = append(found, joinEach(each.Name, each.interpreters())...)
		}
	}
	if len(found) == 0 {
		return "; give its environment as " + venvFlag + ", or the absolute path of one on the nodes"
	}
	return "; use one of: " + listSome(found)
}

// namesNear finds the files that are spelt most like the one wanted, in whatever folder.
func (v containerView) namesNear(wanted string) []string {
	const maxEdits = 2
	base := strings.ToLower(path.Base(wanted))
	best := maxEdits
	near := map[string]bool{}
	consider := func(name string) {
		edits := levenshtein.ComputeDistance(base, strings.ToLower(path.Base(name)))
		if strings.EqualFold(path.Base(name), base+".py") {
			edits = 1
		}
		if edits < best {
			best, near = edits, map[string]bool{}
		}
		if edits == best {
			near[name] = true
		}
	}
	for _, each := range v {
		switch {
		case !each.Archive:
			consider(each.Name)
		// An environment has so many files that one resembles any name, so it is searched only for a path inside it.
		case each.Name != jobmanifest.BundleName && (each.Name != jobspec.VenvDir || isWithin(wanted, each.Name)):
			for name, entry := range each.Listing.Entries {
				if entry.Kind != archive.Folder {
					consider(strings.TrimPrefix(path.Join(each.Name, name), jobmanifest.SourceName+"/"))
				}
			}
		}
	}
	delete(near, wanted)
	return slices.Sorted(maps.Keys(near))
}
