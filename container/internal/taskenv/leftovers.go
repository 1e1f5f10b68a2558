package taskenv

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxLeftoverEntries bounds the search of a container's folder, which may hold a whole data set.
const maxLeftoverEntries = 20_000

var (
	modelFile = regexp.MustCompile(`^saved_model\.pb(txt)?$|\.(keras|h5|hdf5|data-\d{5}-of-\d{5})$`)
	// schemeFolder is what open() and os.makedirs() make of a URL.
	schemeFolder = regexp.MustCompile(`^(hdfs|viewfs|s3[an]?|gs):$`)
)

// CheckLeftovers returns warnings about files that a run has saved where they will be lost.
func (t *Task) CheckLeftovers(started time.Time) (warnings []string) {
	models, schemes := findLeftovers(t.WorkDir, started)
	if len(schemes) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"it made a local folder named %q, so something took a remote path for a local one, as open(), "+
				"os.makedirs() and Keras's .h5 format do; use tf.io.gfile, or save as .keras or .weights.h5",
			schemes[0]))
	}
	if len(models) > 0 && !t.Manifest.Local {
		found := models[0]
		if len(models) > 1 {
			found += fmt.Sprintf(" and %d more", len(models)-1)
		}
		warnings = append(warnings, fmt.Sprintf(
			"it left checkpoints or models in its container's folder, which YARN will delete (%s); "+
				"save to an hdfs:// or s3:// path instead", found))
	}
	return warnings
}

// findLeftovers looks at the shallowest entries first. The job's own files are links, which it does
// not follow, or copies from before the start.
func findLeftovers(root string, started time.Time) (models, schemes []string) {
	budget := maxLeftoverEntries
	for pending := []string{"."}; len(pending) > 0 && budget > 0; pending = pending[1:] {
		entries := firstEntries(filepath.Join(root, pending[0]), min(budget, maxLeftoverEntries/10))
		budget -= len(entries)
		for _, entry := range entries {
			name := filepath.Join(pending[0], entry.Name())
			switch {
			case entry.IsDir() && schemeFolder.MatchString(entry.Name()):
				schemes = append(schemes, name)
			case entry.IsDir() && !strings.HasPrefix(entry.Name(), "."): // those are caches, such as .keras
				pending = append(pending, name)
			case entry.Type().IsRegular() && modelFile.MatchString(entry.Name()):
				if info, err := entry.Info(); err == nil && info.ModTime().After(started) {
					models = append(models, name)
				}
			}
		}
	}
	slices.Sort(models)
	return models, schemes
}

func firstEntries(folder string, limit int) []fs.DirEntry {
	opened, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer opened.Close()                //nolint:errcheck // it was only read
	entries, _ := opened.ReadDir(limit) // what cannot be read goes without a warning
	return entries
}
