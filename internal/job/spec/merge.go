package spec

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

const defaultSiteDir = "/export/apps/tony/conf"

// settingFiles returns the user's file of settings and then the site's. The later one wins, as in TonY.
func settingFiles(flags *Flags) (files []string) {
	if flags.ConfFile != "" {
		files = append(files, strings.TrimPrefix(flags.ConfFile, "file://"))
	} else {
		for _, file := range filepath.SplitList(os.Getenv("TREADLE_CLASSPATH_FILES")) {
			if filepath.Base(file) == "tony.xml" {
				files = append(files, file)
			}
		}
	}
	site := filepath.Join(cmp.Or(os.Getenv("TONY_CONF_DIR"), defaultSiteDir), "tony-site.xml")
	if _, err := os.Stat(site); !errors.Is(err, fs.ErrNotExist) {
		files = append(files, site)
	}
	return files
}

// mergeSettings merges the files, --conf and the flags that stand for keys, and expands ${…} in all.
func mergeSettings(flags *Flags, fromFlags map[string]string) (hadoopconf.Conf, error) {
	files := settingFiles(flags)
	fromFiles, err := hadoopconf.Load(files...)
	if err != nil {
		return nil, Usagef("cannot read the settings of --conf_file, tony.xml or tony-site.xml: %w", err)
	}
	overrides := map[string]string{}
	for _, pair := range flags.Conf {
		key, value, _ := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		if (key == containerEnvKey || key == executionEnvKey || key == resourcesKey) && fromFiles[key] != "" {
			value = fromFiles.Get(key) + "," + value
		}
		overrides[key] = value
	}
	for key, value := range fromFlags {
		if value != "" {
			overrides[key] = value
		}
	}
	values, err := hadoopconf.LoadWith(overrides, files...)
	if err != nil {
		return nil, UsageError{err}
	}
	return values, nil
}

var reference = regexp.MustCompile(`\$\{([^}$ ]+)\}`)

func referredKeys(flags *Flags) map[string]bool {
	texts := slices.Concat(flags.Conf, flags.ShellEnv, flags.ContainerEnv, []string{flags.Executes, flags.TaskParams})
	for _, file := range settingFiles(flags) {
		content, _ := os.ReadFile(file) // mergeSettings reports a failure
		texts = append(texts, string(content))
	}
	referred := map[string]bool{}
	for _, match := range reference.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		referred[match[1]] = true
	}
	return referred
}
