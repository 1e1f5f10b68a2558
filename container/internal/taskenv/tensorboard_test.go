package taskenv

import (
	"strings"
	"testing"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func TestTensorBoardReadsWhereTheTasksMayWrite(t *testing.T) {
	const home = "hdfs://nn/user/me"
	mount := t.TempDir()
	for _, test := range []struct{ base, given, setting, written, read string }{
		{home, "logs", "", home + "/logs", home + "/logs"},
		{home, "s3://b/logs", "", "s3://b/logs", "s3://b/logs"},
		{home, "file:///logs", "", "file:///logs", "file:///logs"},
		{home, mount, "", mount, mount},
		{home, mount + "/new", "", mount + "/new", mount + "/new hdfs://nn" + mount + "/new"},
		{home, mount + "/new", "tony.application.framework=pytorch", mount + "/new", mount + "/new"},
		{home, "logs", "treadle.filesystem.enabled=false", "logs", "logs"},
		{"/submitted", "logs", "", "/submitted/logs", "/submitted/logs"},
		{"/submitted", mount + "/new", "", mount + "/new", mount + "/new"},
	} {
		task := taskOf(jobspec.TaskID{Type: jobspec.TensorBoard},
			jobspec.Flags{LogDir: test.given, Conf: strings.Fields("tony.worker.instances=1 " + test.setting)})
		task.Manifest.Base = test.base
		if written, read := task.tensorBoardFolder(),
			strings.Join(task.TensorBoardSources(), " "); written != test.written ||
			read != test.read {
			t.Errorf("%v: got %q and %q", test, written, read)
		}
	}
}
