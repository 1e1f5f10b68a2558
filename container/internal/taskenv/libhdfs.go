package taskenv

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addHadoopLibraries lets pyarrow, tensorflow-io and old TensorFlows find this node's libhdfs and
// libjvm. Whatever the user or the node has set comes first.
func addHadoopLibraries(variables map[string]string) {
	addLibrary := func(folder string, defaults map[string]string) {
		if path := filepath.SplitList(variables["LD_LIBRARY_PATH"]); !slices.Contains(path, folder) {
			variables["LD_LIBRARY_PATH"] = strings.Join(append(path, folder), ":")
		}
		for name, value := range defaults {
			variables[name] = cmp.Or(variables[name], value)
		}
	}
	if home, folder := findJVM(variables); folder != "" {
		addLibrary(folder, map[string]string{"JAVA_HOME": home})
	}
	for _, name := range []string{"HADOOP_HDFS_HOME", "HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_YARN_HOME"} {
		home := variables[name]
		folder := filepath.Join(home, "lib", "native")
		if _, err := os.Stat(filepath.Join(folder, "libhdfs.so")); err == nil && home != "" {
			addLibrary(folder, map[string]string{"HADOOP_HDFS_HOME": home, "ARROW_LIBHDFS_DIR": folder})
			return
		}
	}
}

// findJVM looks in JAVA_HOME, and then around each java on the path.
func findJVM(variables map[string]string) (home, folder string) {
	homes := []string{variables["JAVA_HOME"]}
	for _, bin := range filepath.SplitList(variables["PATH"]) {
		if java, err := filepath.EvalSymlinks(filepath.Join(bin, "java")); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(java)))
		}
	}
	for _, home := range homes {
		// Java 8 has a folder for the processor, in its JRE.
		for _, place := range []string{"lib/server", "jre/lib/*/server", "lib/*/server"} {
			libraries, _ := filepath.Glob(filepath.Join(home, place, "libjvm.so"))
			if len(libraries) > 0 && home != "" {
				return home, filepath.Dir(libraries[0])
			}
		}
	}
	return "", ""
}
