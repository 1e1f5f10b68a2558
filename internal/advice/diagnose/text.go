package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	nameWidth = 15
	// margin lines up with a check's detail.
	margin   = "                         "
	maxNamed = 3
)

func listNames(names []string) string {
	if len(names) > maxNamed+1 {
		return strings.Join(names[:maxNamed], ", ") + " and " + plural.Count(len(names)-maxNamed, "other")
	}
	return strings.Join(names, ", ")
}

type textWriter struct{ strings.Builder }

func (p *textWriter) section(title string, checks []check.Check) {
	p.WriteString(title + "\n")
	for _, each := range checks {
		p.line(each)
	}
	p.WriteString("\n")
}

func (p *textWriter) line(found check.Check) {
	status := string(found.Status)
	if found.Status == check.Fail {
		status = "FAIL"
	}
	text := found.Detail
	if found.Fix != "" {
		text += "\nFix: " + found.Fix
	}
	fmt.Fprintf(&p.Builder, "  %-6s%-*s  %s\n",
		status, nameWidth, found.Name, strings.ReplaceAll(text, "\n", "\n"+margin))
}

// text renders a report that has been cleaned. Unless it is verbose, its length does not grow with the cluster.
func (r *Report) text(verbose bool) string {
	var p textWriter
	p.section("Client, with Treadle "+r.Treadle, r.Client)
	if verbose || len(r.Nodes) == 1 {
		for _, node := range r.Nodes {
			p.section("Node "+node.Address, node.Checks)
		}
	} else if len(r.Nodes) > 0 {
		p.section(plural.Count(len(r.Nodes), "node"), condense(r.Nodes))
	}
	if r.Job != nil {
		p.section("Job "+r.Job.ID, r.Job.Checks)
	}
	counts := r.countStatuses()
	fmt.Fprintf(&p.Builder, "%d passed, %d failed, %s, %d skipped\n",
		counts[check.Pass], counts[check.Fail], plural.Count(counts[check.Warn], "warning"), counts[check.Skip])
	return p.String()
}

// A group is the nodes on which a check had the same status and the same fix. Its nodes are listed by detail.
type group struct {
	check.Check
	details []string
	nodes   map[string][]string
}

// condense merges the nodes' checks into groups. It keeps the checks in their order, and puts the worst group of each
// first.
func condense(nodes []Node) (lines []check.Check) {
	var groups []*group
	var names []string
	for _, node := range nodes {
		for _, found := range node.Checks {
			if !slices.Contains(names, found.Name) {
				names = append(names, found.Name)
			}
			at := slices.IndexFunc(groups, func(g *group) bool {
				return g.Name == found.Name && g.Status == found.Status && g.Fix == found.Fix
			})
			if at < 0 {
				at = len(groups)
				groups = append(groups, &group{Check: found, nodes: map[string][]string{}})
			}
			g := groups[at]
			if g.nodes[found.Detail] == nil {
				g.details = append(g.details, found.Detail)
			}
			g.nodes[found.Detail] = append(g.nodes[found.Detail], node.Address)
		}
	}
	severity := []check.Status{check.Fail, check.Warn, check.Pass, check.Skip}
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(slices.Index(names, a.Name), slices.Index(names, b.Name)),
			cmp.Compare(slices.Index(severity, a.Status), slices.Index(severity, b.Status)))
	})
	for _, g := range groups {
		lines = append(lines, g.summary(len(nodes)))
	}
	return lines
}

func (g *group) summary(all int) check.Check {
	slices.SortStableFunc(g.details, func(a, b string) int { return cmp.Compare(len(g.nodes[b]), len(g.nodes[a])) })
	var lines []string
	shown := maxNamed
	if g.Status == check.Pass && len(g.details) > maxNamed { // these differ only in figures, such as free space
		shown = 1
	}
	others := map[string]bool{}
	for i, detail := range g.details {
		switch nodes := g.nodes[detail]; {
		case i >= shown:
			for _, node := range nodes {
				others[node] = true
			}
		case len(nodes) == all:
			lines = append(lines, fmt.Sprintf("all %d: %s", all, detail))
		default:
			lines = append(lines, listNames(nodes)+": "+detail)
		}
	}
	if len(others) > 0 {
		lines = append(lines, fmt.Sprintf("and likewise on %s; --verbose shows each",
			plural.Count(len(others), "more node")))
	}
	condensed := g.Check
	condensed.Detail = strings.Join(lines, "\n")
	return condensed
}
