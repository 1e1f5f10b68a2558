package staging

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const ownPrefix = "__treadle"

// isReserved is true of the names that a container has whatever the job ships, and of those below them.
func isReserved(name string) bool { return strings.HasPrefix(name, ownPrefix) || yarn.UsesName(name) }

// checkName holds a local job to YARN's limits too, so that a job which runs locally also runs on a cluster.
func checkName(name string) error {
	err := yarn.CheckLinkName(name)
	if strings.HasPrefix(name, ownPrefix) {
		err = errors.New("it is one of Treadle's own")
	}
	if err != nil {
		return fmt.Errorf("cannot use the name %q: %w; choose another with SOURCE::NAME", name, err)
	}
	return nil
}

func isWithin(name, folder string) bool {
	rest, found := strings.CutPrefix(name, folder)
	return found && (rest == "" || rest[0] == '/')
}

// A replacement is an item that takes the name of another, in some containers or in all.
type replacement struct{ winner, loser *item }

// addItem adds an item, unless its containers get that file already. Of two items with one name the later wins, as in
// TonY. The items for every type of task must be added before those for one type.
func (p *Plan) addItem(next *item) error {
	var sameName *item
	for _, earlier := range p.items {
		switch {
		case earlier.Type != "" && earlier.Type != next.Type:
		case earlier.Name == next.Name && (earlier.origin != venvFlag || earlier.hasContentOf(next)):
			sameName = earlier
		case isWithin(earlier.Name, next.Name) || isWithin(next.Name, earlier.Name):
			return fmt.Errorf("%s as %q clashes with %s as %q, from %s; rename one with SOURCE::NAME",
				next.source.Path, next.Name, earlier.source.Path, earlier.Name, earlier.origin)
		}
	}
	if sameName != nil {
		if sameName.hasContentOf(next) {
			return nil
		}
		p.replacements = append(p.replacements, replacement{next, sameName})
		if sameName.Type == next.Type {
			p.items = slices.DeleteFunc(p.items, func(each *item) bool { return each == sameName })
		}
	}
	p.items = append(p.items, next)
	return nil
}

// warnOfReplacements gives one warning, since two folders may have hundreds of names in common.
func (p *Plan) warnOfReplacements() {
	if len(p.replacements) == 0 {
		return
	}
	first, names := p.replacements[0], map[string]bool{}
	for _, each := range p.replacements {
		names[each.winner.Name] = true
	}
	var whose, others string
	if first.winner.Type != "" {
		whose = " for " + first.winner.Type + " tasks"
	}
	if len(names) > 1 {
		others = ", and likewise for " + plural.Count(len(names)-1, "other name")
	}
	p.warnf("%s replaces %s as %q%s%s",
		first.winner.source.Path, first.loser.source.Path, first.winner.Name, whose, others)
}
