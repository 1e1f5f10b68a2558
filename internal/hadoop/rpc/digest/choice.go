package digest

import (
	"fmt"
	"slices"
	"strings"
)

// A Choice is the list of protections in one of Hadoop's keys, with the preferred one first. The zero Choice is
// Authentication.
type Choice struct {
	Key   string
	Names []string
}

// Choose takes the first of the list that is offered, or else a stronger one. It never takes less
// than the weakest of the list.
func (c Choice) Choose(offered []Protection) (Protection, error) {
	var listed []Protection
	for _, name := range c.Names {
		at := slices.IndexFunc([]Protection{Authentication, Integrity, Privacy}, func(p Protection) bool {
			return strings.EqualFold(name, p.String())
		})
		if at < 0 {
			return 0, fmt.Errorf("%s has %q; it takes authentication, integrity or privacy", c.Key, name)
		}
		listed = append(listed, Protection(at))
	}
	if len(listed) == 0 {
		listed = []Protection{Authentication}
	}
	for _, protection := range slices.Concat(listed, offered) {
		if protection >= slices.Min(listed) && slices.Contains(offered, protection) {
			return protection, nil
		}
	}
	return 0, fmt.Errorf("%s asks for %s, but the server offers only %v; give it the cluster's value",
		c.Key, slices.Min(listed), offered)
}
