package conf

import (
	"os"
	"path/filepath"
	"slices"
)

var siteNames = []string{"core-site.xml", "hdfs-site.xml", "yarn-site.xml"}

// SiteFiles returns those of core-site.xml, hdfs-site.xml and yarn-site.xml that exist, in the
// order to load them.
//
// Each is taken from TREADLE_CLASSPATH_FILES, which the jar sets, else from HADOOP_CONF_DIR, else
// from YARN_CONF_DIR. $HADOOP_HOME/etc/hadoop and then /etc/hadoop/conf are tried only when none
// of those says where to look, so that the files of two clusters are never mixed.
func SiteFiles(getenv func(string) string) []string {
	var chosen []string
	for _, file := range filepath.SplitList(getenv("TREADLE_CLASSPATH_FILES")) {
		if slices.Contains(siteNames, filepath.Base(file)) {
			chosen = append(chosen, file)
		}
	}
	for _, variable := range []string{"HADOOP_CONF_DIR", "YARN_CONF_DIR"} {
		if dir := getenv(variable); dir != "" {
			chosen = append(chosen, sitePathsIn(dir)...)
		}
	}
	if len(chosen) > 0 {
		return firstOfEachName(chosen)
	}
	if home := getenv("HADOOP_HOME"); home != "" {
		if files := firstOfEachName(sitePathsIn(filepath.Join(home, "etc", "hadoop"))); files != nil {
			return files
		}
	}
	return firstOfEachName(sitePathsIn("/etc/hadoop/conf"))
}

func sitePathsIn(dir string) []string {
	paths := make([]string, len(siteNames))
	for i, name := range siteNames {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

func firstOfEachName(candidates []string) []string {
	var files []string
	for _, name := range siteNames {
		for _, candidate := range candidates {
			if filepath.Base(candidate) != name {
				continue
			}
			// A file that cannot be read is kept, so that Load reports it.
			if _, err := os.Stat(candidate); !os.IsNotExist(err) {
				files = append(files, candidate)
				break
			}
		}
	}
	return files
}
