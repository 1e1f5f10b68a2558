package taskenv

import (
	"cmp"
	"path/filepath"
	"strings"
)

// yarnClasspath is YARN's own default for yarn.application.classpath.
const yarnClasspath = "$HADOOP_CONF_DIR," +
	"$HADOOP_COMMON_HOME/share/hadoop/common/*,$HADOOP_COMMON_HOME/share/hadoop/common/lib/*," +
	"$HADOOP_HDFS_HOME/share/hadoop/hdfs/*,$HADOOP_HDFS_HOME/share/hadoop/hdfs/lib/*," +
	"$HADOOP_YARN_HOME/share/hadoop/yarn/*,$HADOOP_YARN_HOME/share/hadoop/yarn/lib/*"

// maxVariableBytes is below Linux's limit of 128 KiB, above which no program would start.
const maxVariableBytes = 120 << 10

// classpath lists every jar for libhdfs, whose JVM does not expand "*" as the java command does. TonY asks
// `hadoop classpath --glob`, which costs a JVM's start, and is missing on some clusters.
func (t *Task) classpath(node map[string]string) string {
	listed := cmp.Or(t.Manifest.Spec.Classpath, t.Manifest.Hadoop.Get("yarn.application.classpath"), yarnClasspath)
	var patterns, files []string
	entries := strings.FieldsFunc(listed, func(c rune) bool { return c == ',' || c == ':' })
	for _, entry := range append(entries, t.WorkDir, t.WorkDir+"/*") {
		entry = expand(strings.TrimSpace(entry), node)
		if entry == "" || nodeReference.MatchString(entry) {
			continue
		}
		patterns = append(patterns, entry)
		if strings.HasSuffix(entry, "*") {
			jars, _ := filepath.Glob(entry + ".jar") // a malformed pattern matches nothing
			files = append(files, jars...)
		} else {
			files = append(files, entry)
		}
	}
	_, skips := t.Manifest.Spec.Env["SKIP_HADOOP_PATH"]
	if whole := strings.Join(files, ":"); !skips && len(whole) < maxVariableBytes {
		return whole
	}
	return strings.Join(patterns, ":")
}
