package taskenv

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func createFiles(t *testing.T, root string, names ...string) {
	for _, name := range names {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		_ = must(os.Create(name)).Close()
	}
}

func TestHadoopsLibrariesAreFoundOnTheNode(t *testing.T) {
	node := must(filepath.EvalSymlinks(t.TempDir()))
	createFiles(t, node, "8/jre/lib/amd64/server/libjvm.so", "17/lib/server/libjvm.so", "17/bin/java",
		"hadoop/lib/native/libhdfs.so", "bin/other")
	if err := os.Symlink(node+"/17/bin/java", node+"/bin/java"); err != nil {
		t.Fatal(err)
	}
	type variables = map[string]string
	for _, test := range []struct{ given, added variables }{
		{variables{"HADOOP_HOME": node + "/17"}, nil},
		{
			variables{"PATH": "/absent:" + node + "/bin"},
			variables{"JAVA_HOME": node + "/17", "LD_LIBRARY_PATH": node + "/17/lib/server"},
		},
		{
			variables{
				"JAVA_HOME":          node + "/8",
				"PATH":               node + "/bin",
				"HADOOP_COMMON_HOME": node + "/hadoop",
				"LD_LIBRARY_PATH":    "/mine",
			},
			variables{
				"LD_LIBRARY_PATH":  "/mine:" + node + "/8/jre/lib/amd64/server:" + node + "/hadoop/lib/native",
				"HADOOP_HDFS_HOME": node + "/hadoop", "ARROW_LIBHDFS_DIR": node + "/hadoop/lib/native",
			},
		},
		{
			variables{
				"HADOOP_HOME":       node + "/hadoop",
				"HADOOP_HDFS_HOME":  "/mine",
				"ARROW_LIBHDFS_DIR": "/mine",
				"LD_LIBRARY_PATH":   node + "/hadoop/lib/native",
			}, nil,
		},
	} {
		want := maps.Clone(test.given)
		maps.Copy(want, test.added)
		addHadoopLibraries(test.given)
		if !maps.Equal(test.given, want) {
			t.Error(cmp.Diff(want, test.given))
		}
	}
}
