package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// draft is a Spec with the settings that only serve to build it.
type draft struct {
	Spec
	types    map[string]*typeDraft
	groups   map[string]*groupDraft
	warnings []string
	// referred has the keys that are there for other values to refer to.
	referred map[string]bool

	command, soloCommand, sidecarInterpreter string
	containerEnv, executionEnv               []string
	files, soloFiles, hadoopArchive          []string
	placement, applicationPlacement, image   string
	allocationTags                           []string
	docker, preprocess, serversInMaster      bool
	mode, failOnAny                          string
	untracked, sidecars, vital               []string
	preparing, training                      []string
	oldCommandTimeout                        time.Duration
	maxTasks                                 int
	maxTotal                                 Resources
}

type typeDraft struct {
	TaskType
	// keys are those that were given for this type.
	keys         []string
	files        []string
	maxInstances int
	deadlines    map[string]*Deadline
}

func (t *typeDraft) deadline(group string) *Deadline {
	if t.deadlines == nil {
		t.deadlines = map[string]*Deadline{}
	}
	if t.deadlines[group] == nil {
		t.deadlines[group] = &Deadline{Group: group, Limit: -1}
	}
	return t.deadlines[group]
}

type groupDraft struct {
	name  string
	types []string
}

// IsTypeName says whether a name can stand for TYPE in a key.
func IsTypeName(name string) bool { return typeName.MatchString(name) }

var (
	typeName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	// notTypes are the words that follow "tony." in keys that are not about a task type.
	notTypes = []string{
		Solo, "application", "container", "containers", "docker", "execution", "history", "task", "yarn",
	}
)

func (d *draft) settings(t *typeDraft, g *groupDraft) (all []setting) {
	for _, each := range d.table(t, g) {
		all = append(all, each.settings...)
	}
	return all
}

// newDraft applies every key, on top of the defaults.
func newDraft(values map[string]string, referred map[string]bool) (*draft, error) {
	d := &draft{types: map[string]*typeDraft{}, groups: map[string]*groupDraft{}, referred: referred}
	d.Settings = values
	table := d.settings(&typeDraft{}, &groupDraft{})
	setDefaults(table, false)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := d.setKey(table, key, strings.TrimSpace(values[key])); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func setDefaults(table []setting, ofType bool) {
	for _, each := range table {
		if each.defaultValue != "" && strings.Contains(each.key, "TYPE") == ofType {
			if err := each.set(each.defaultValue); err != nil {
				panic(each.key + " has a default that is not " + err.Error())
			}
		}
	}
}

func (d *draft) typeNamed(name string) *typeDraft {
	if d.types[name] == nil {
		d.types[name] = &typeDraft{TaskType: TaskType{Name: name}}
		setDefaults(d.settings(d.types[name], &groupDraft{}), true)
	}
	return d.types[name]
}

func (d *draft) warnf(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

func (d *draft) setKey(table []setting, key, value string) error {
	for at, known := range table {
		taskType, group, matches := match(known.key, key)
		if !matches {
			continue
		}
		if known.set == nil {
			d.warnf("%s has no effect here: %s", key, known.help)
			return nil
		}
		t, g := &typeDraft{}, &groupDraft{}
		if taskType != "" {
			if !typeName.MatchString(taskType) {
				return Usagef("%s: a task type is a letter, then letters, digits, - or _", key)
			}
			t = d.typeNamed(taskType)
			t.keys = append(t.keys, key)
		}
		if group != "" {
			if d.groups[group] == nil {
				d.groups[group] = &groupDraft{name: group}
			}
			g = d.groups[group]
		}
		if err := d.settings(t, g)[at].set(value); err != nil && d.Settings.Get("tony."+taskType+".instances") != "0" {
			return Usagef("%s is %q, but must be %w", key, value, err)
		}
		return nil
	}
	if d.referred[key] {
		return nil
	}
	advice := "docs/reference/configuration.md lists them"
	if meant := suggestKey(table, key); meant != "" {
		advice = "did you mean " + meant + "?"
	}
	if strings.HasPrefix(key, "treadle.") {
		return Usagef("%s is not a setting; %s", key, advice)
	}
	d.warnf("%s has no effect, as it is not a setting; %s", key, advice)
	return nil
}

// match says whether a key fits a pattern of the table, and with which names.
func match(pattern, key string) (taskType, group string, matches bool) {
	if prefix, isOpen := strings.CutSuffix(pattern, "*"); isOpen {
		return "", "", strings.HasPrefix(key, prefix)
	}
	matches = slices.EqualFunc(strings.Split(pattern, "."), strings.Split(key, "."), func(wanted, word string) bool {
		switch wanted {
		case "TYPE":
			taskType = word
			return word != "" && !slices.Contains(notTypes, word)
		case "GROUP":
			group = word
			return word != ""
		}
		return wanted == word
	})
	return taskType, group, matches
}

// suggestKey finds the key that a mistyped one stands for, taking its own words as the names.
func suggestKey(table []setting, key string) string {
	var keys []string
	words := strings.Split(key, ".")
	for _, known := range table {
		pattern := strings.Split(known.key, ".")
		for at, word := range pattern {
			if (word == "TYPE" || word == "GROUP") && at < len(words) {
				pattern[at] = words[at]
			}
		}
		filled := strings.Join(pattern, ".")
		if _, _, matches := match(known.key, filled); matches && !strings.HasSuffix(filled, "*") {
			keys = append(keys, filled)
		}
	}
	// Each of our keys looks like one of TonY's, so the prefix is easily confused.
	_, rest, _ := strings.Cut(key, ".")
	at := slices.IndexFunc(keys, func(known string) bool { return known == "tony."+rest || known == "treadle."+rest })
	if at >= 0 {
		return keys[at]
	}
	return spelling.Nearest(key, keys)
}
