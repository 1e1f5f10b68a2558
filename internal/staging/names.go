package staging

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// These are YARN's limits. They hold for a local job too, so that it is a fair trial.
var (
	unsafeInName    = regexp.MustCompile("[\"$`\\\\:[:cntrl:]]")
	safeAsFolders   = regexp.MustCompile(`^[\w./+@=,-]+$`)
	namesUsedByYARN = []string{"container_tokens", "default_container_executor.sh", "default_container_executor_session.sh", "launch_container.sh", "tmp"}
)

// isReserved is true of the names that a container has whatever the job ships, and of those below them.
func isReserved(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return strings.HasPrefix(first, "__treadle") || slices.Contains(namesUsedByYARN, first)
}

func checkName(name string) error {
	var problem error
	switch {
	case name == "." || !filepath.IsLocal(name):
		problem = errors.New("is not inside the container's folder")
	case isReserved(name):
		problem = errors.New("is used by YARN or Treadle")
	case unsafeInName.MatchString(name) || !utf8.ValidString(name) || !safeAsFolders.MatchString(path.Dir(name)):
		problem = errors.New("has a character that YARN cannot handle")
	default:
		return nil
	}
	return fmt.Errorf("the name %q %w; choose another with SOURCE::NAME", name, problem)
}

func isWithin(name, folder string) bool {
	rest, found := strings.CutPrefix(name, folder)
	return found && (rest == "" || rest[0] == '/')
}

// admit adds an item, unless it is one that its containers get already.
func (p *Plan) admit(next *item) error {
	for index := 0; index < len(p.items); index++ {
		earlier := p.items[index]
		shareContainers := earlier.Type == "" || next.Type == "" || earlier.Type == next.Type
		switch {
		case !shareContainers || !isWithin(earlier.Name, next.Name) && !isWithin(next.Name, earlier.Name):
		case earlier.Name != next.Name || earlier.Archive != next.Archive || earlier.source.Path != next.source.Path:
			return fmt.Errorf("%s as %q clashes with %s as %q, from %s; rename one with SOURCE::NAME",
				next.source.Path, next.Name, earlier.source.Path, earlier.Name, earlier.origin)
		case earlier.Type == "" || earlier.Type == next.Type:
			return nil
		default:
			p.items = slices.Delete(p.items, index, index+1)
			index--
		}
	}
	p.items = append(p.items, next)
	return nil
}
