package taskenv

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func TestPyTorchVariables(t *testing.T) {
	cluster := map[string][]string{"chief": {"c:1"}, "worker": {"w:2", "w:3"}}
	common := map[string]string{
		"INIT_METHOD": "tcp://c:1", "WORLD": "3", "MASTER_ADDR": "c", "MASTER_PORT": "1", "WORLD_SIZE": "3",
	}
	for name, test := range map[string]struct {
		task      string
		conf, env []string
		want      map[string]string
	}{
		"the chief comes first": {task: "chief", want: map[string]string{
			"RANK": "0", "NODE_RANK": "0", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1",
			"PET_MASTER_ADDR": "c", "PET_MASTER_PORT": "1", "PET_NODE_RANK": "0", "PET_NNODES": "3",
		}},
		"several GPUs need a launcher": {
			task: "worker", conf: []string{"tony.worker.gpus=4"}, env: []string{"PET_MASTER_PORT=7"},
			want: map[string]string{
				"RANK": "1", "NODE_RANK": "1",
				"PET_MASTER_ADDR": "c", "PET_NODE_RANK": "1", "PET_NNODES": "3", "PET_NPROC_PER_NODE": "4",
			},
		},
		"a standalone torchrun has no peers": {
			task: "worker", conf: []string{"tony.worker.gpus=2", "tony.worker.command=torchrun --standalone a.py"},
			want: map[string]string{"RANK": "1", "NODE_RANK": "1", "PET_NPROC_PER_NODE": "2"},
		},
	} {
		task := taskOf(jobspec.TaskID{Type: test.task}, jobspec.Flags{ShellEnv: test.env, Conf: append(test.conf,
			"tony.application.framework=pytorch", "tony.chief.instances=1", "tony.worker.instances=2")})
		maps.Copy(test.want, common)
		if diff := cmp.Diff(test.want, frameworkVariables(task.Manifest.Spec, task.ID, cluster)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
