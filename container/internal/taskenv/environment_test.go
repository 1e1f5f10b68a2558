package taskenv

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func taskOf(id jobspec.TaskID, flags jobspec.Flags) *Task {
	flags.Executes = "run"
	spec, _, err := jobspec.Build(&flags)
	return &Task{
		Manifest: &jobmanifest.Manifest{ID: "app", Spec: must(spec, err), User: identity.User{Name: "submitter"}},
		ID:       id,
		WorkDir:  "/container",
		Master:   "m:7",
	}
}

func TestAWorkersEnvironment(t *testing.T) {
	task := taskOf(jobspec.TaskID{Type: "worker", Index: 1}, jobspec.Flags{
		ShellEnv:     []string{"PYTHONPATH=mine", "TF_CONFIG=mine", "A=$B", "CUDA_VISIBLE_DEVICES=0,1"},
		ContainerEnv: []string{"A=weaker", "D=$E/lib:$D", "E=$B/java", "C=$B:${B}:{{B}}:$UNSET:{\"a\":{}}"},
		Conf: []string{
			"tony.worker.instances=2", "tony.ps.instances=1", "tony.evaluator.instances=1", "tony.am.retry-count=3",
		},
		LogDir: "/logs", PythonVenv: "env.zip", PythonBinaryPath: "tf/bin/python",
	})
	task.Manifest.Hadoop = hadoopconf.Conf{taskPathKey: "/site"}
	cluster := map[string][]string{
		"worker": {"a:1", "b:2"}, "ps": {"c:3"}, "evaluator": {"d:4"}, "tensorboard": {"e:5"},
	}
	got := task.Environ([]string{
		"A=node", "B=node", "D=old", "E=old", "PATH=/node", "MALLOC_ARENA_MAX=4", "IS_CHIEF=true",
		"HADOOP_USER_NAME=yarn",
	},
		control.DesiredState{Cluster: control.PackCluster(cluster), GangRestarts: 1},
		map[string]string{"CUDA_VISIBLE_DEVICES": "GPU-1"})
	want := pairsOf(map[string]string{
		"A": "$B", "D": "node/java/lib:old", "E": "node/java", "B": "node", "C": `node:node:node:$UNSET:{"a":{}}`,
		"CUDA_VISIBLE_DEVICES": "GPU-1", "HADOOP_USER_NAME": "submitter",
		"JOB_ID": "app", "appid": "app", "JOB_NAME": "worker", "TASK_INDEX": "1", "TASK_NUM": "3",
		"DISTRIBUTED_MODE": "GANG",
		"SESSION_ID":       "1", "NUM_AM_RETRIES": "1", "ATTEMPT_NUMBER": "0", "AM_HOST": "m", "AM_PORT": "7",
		"METRICS_RPC_PORT": "7",
		"CLASSPATH":        "/container", "PATH": "/container/venv/tf/bin:/site:/node", "TB_LOG_DIR": "/logs",
		"PYTHONPATH": "/container/__treadle__/python:mine", "PYTHONUNBUFFERED": "1",
		"TREADLE_TASK_FILE": "/container/__treadle_task__", "TREADLE_STACKS_FILE": "/container/__treadle_stacks__",
		"CLUSTER_SPEC": `{"evaluator":["d:4"],"ps":["c:3"],"tensorboard":["e:5"],"worker":["a:1","b:2"]}`,
		"TF_CONFIG":    `{"cluster":{"ps":["c:3"],"worker":["a:1","b:2"]},"task":{"index":1,"type":"worker"}}`,
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachFrameworksVariables(t *testing.T) {
	cluster := map[string][]string{"worker": {"w:1", "w:2"}, "evaluator": {"e:3"}, "scheduler": {"127.0.0.1:4"}}
	conf := []string{"tony.worker.instances=2", "tony.evaluator.instances=1", "tony.scheduler.instances=1"}
	for framework, want := range map[string]map[string]string{
		"tensorflow": {
			"CLUSTER_SPEC": asJSON(cluster),
			"TF_CONFIG":    `{"cluster":` + asJSON(cluster) + `,"task":{"index":0,"type":"evaluator"}}`,
		},
		"pytorch": {
			"INIT_METHOD": "tcp://w:1", "RANK": "0", "WORLD": "4",
			"MASTER_ADDR": "w", "MASTER_PORT": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "0",
		},
		"mxnet": {
			"DMLC_ROLE": "evaluator", "DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_PS_ROOT_PORT": "4", "DMLC_LOCAL": "0",
			"DMLC_NUM_SERVER": "0", "DMLC_NUM_WORKER": "2",
		},
	} {
		task := taskOf(jobspec.TaskID{Type: "evaluator"},
			jobspec.Flags{Conf: append(conf, "tony.application.framework="+framework)})
		if got := frameworkVariables(task.Manifest.Spec, task.ID, cluster); !maps.Equal(got, want) {
			t.Errorf("%s: %s", framework, cmp.Diff(want, got))
		}
	}
}

func TestTheClasspathIsExpandedOnTheNode(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"a.jar", "b.jar", "notes.txt"} {
		_ = must(os.Create(filepath.Join(home, name))).Close()
	}
	for want, variables := range map[string][]string{
		"/conf:HOME/a.jar:HOME/b.jar:/container": nil,
		"/conf:HOME/*:/container:/container/*":   {"SKIP_HADOOP_PATH=true"},
	} {
		task := taskOf(jobspec.TaskID{Type: jobspec.Solo}, jobspec.Flags{ContainerEnv: variables})
		task.Manifest.Hadoop = hadoopconf.Conf{"yarn.application.classpath": "$CONF,\n  {{HADOOP}}/*, $UNSET/*"}
		if got := strings.ReplaceAll(task.classpath(map[string]string{"CONF": "/conf", "HADOOP": home}), home,
			"HOME"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAVariableThatLinuxWouldRefuseIsNamed(t *testing.T) {
	longest := "TF_CONFIG=" + strings.Repeat("x", 32*os.Getpagesize()-len("TF_CONFIG=")-1)
	for _, pair := range []string{longest, longest + "x"} {
		process, refusal := os.StartProcess("/bin/true", []string{"true"}, &os.ProcAttr{Env: []string{pair}})
		if refusal == nil {
			_, _ = process.Wait()
		}
		if err := CheckLengths([]string{pair}); (err == nil) != (refusal == nil) ||
			err != nil && !strings.Contains(err.Error(), "TF_CONFIG has") {
			t.Errorf("Linux says %v, and the check %v", refusal, err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
