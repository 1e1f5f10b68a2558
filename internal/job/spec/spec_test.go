package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

func build(args ...string) (*Spec, []string, error) {
	flags, err := ParseFlags(args)
	if err != nil {
		return nil, nil, err
	}
	return Build(flags)
}

func mustBuild(t *testing.T, args ...string) *Spec {
	t.Helper()
	spec, _, err := build(append(args, "--conf", "tony.worker.instances=2")...)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestHowTheCommandIsBuilt(t *testing.T) {
	source := t.TempDir()
	if err := os.WriteFile(filepath.Join(source, "own.py"), []byte("#!/bin/python\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"a":                    {"-executes", "a", "--executes", "ignored"},
		"b --steps 10":         {"--executes=b", "-task_params", `"--steps 10"`},
		`c "x" "y"`:            {"-executes=c", `--task_params="x" "y"`},
		"python3 t.py":         {"--executes", "t.py"},
		"own.py":               {"--executes", "own.py", "--src_dir", source},
		"./far.py":             {"--executes", "./far.py", "--src_dir", "src.zip"},
		"py t.py":              {"--executes", "t.py", "--python_binary_path", "py"},
		"venv/bin/python t.py": {"--executes", "t.py", "--python_venv", "v.zip"},
		"venv/tf/bin/python3 t.py": {
			"--executes", "t.py", "--python_venv", "v.zip", "--python_binary_path", "tf/bin/python3",
		},
		"/usr/bin/python3 t.py": {
			"--executes", "t.py", "--python_venv", "v.zip", "--python_binary_path", "/usr/bin/python3",
		},
		"the type's own, as written": {
			"--executes", "t.py", "--task_params", "x", "--conf", "tony.worker.command=the type's own, as written",
		},
	} {
		if got := mustBuild(t, args...).Type(Worker).Command; got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tony.xml")
	var properties string
	for _, pair := range [][2]string{
		{"tony.worker.instances", "9"}, {"tony.worker.memory", "4G"}, {"tony.ps.instances", "1"},
		{"tony.evaluator.instances", "0"},
		{"tony.execution.envs", "A=0,1,B=file"}, {"tony.application.timeout", "1500"},
		{"tony.task.executor.jvm.opts", "-Xmx1g"},
	} {
		properties += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pair[0], pair[1])
	}
	if err := os.WriteFile(file, []byte("<configuration>"+properties+"</configuration>"), 0o600); err != nil {
		t.Fatal(err)
	}
	spec, warnings, err := build("--conf_file", file, "--executes", "run", "--conf", "tony.worker.instances=2",
		"--conf", "tony.worker.gpus=1",
		"--conf", "tony.execution.envs=C=x=y", "--shell_env", "B=a,z=b", "--container_env", "B=weakest", "--conf",
		"treadle.control.ports=7000-7009")
	if err != nil {
		t.Fatal(err)
	}
	got := []any{
		len(spec.Types), spec.Type("ps").Resources, spec.Type(Worker).Instances, spec.Type(Worker).Resources, spec.Env,
		spec.Timeout, spec.ControlPorts, warnings,
	}
	want := []any{
		2, Resources{2048, 1, 0}, 2, Resources{4096, 1, 1},
		map[string]string{"A": "0,1", "B": "a,z=b", "C": "x=y"},
		1500 * time.Millisecond,
		PortRange{7000, 7009},
		[]string{"tony.task.executor.jvm.opts has no effect here: no container has a JVM"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHostedServersEnlargeTheMasterOnYARNAlone(t *testing.T) {
	args := []string{
		"--executes=run", "--conf=tony.ps.instances=2", "--conf=treadle.ps.in-am=true", "--conf=tony.ps.vcores=3",
		"--conf=tony.application.node-label=gpu",
	}
	if spec := mustBuild(t, args...); spec.MasterContainer() != (Resources{5120, 7, 0}) || spec.Hosted().Label != "" {
		t.Errorf("got %s for %+v", spec.MasterContainer(), spec.Hosted())
	}
	local := mustBuild(t, append(args, "--local", "--conf=tony.ps.gpus=1")...)
	if local.MasterContainer() != local.Master {
		t.Errorf("a local master has %s", local.MasterContainer())
	}
}

func TestMistakesAreUsageErrors(t *testing.T) {
	for want, args := range map[string][]string{
		`"--src" is not a flag of submit; did you mean --src_dir?`: {"--src", "x"},
		"did you mean --executes?":                                 {"-exectues=x"},
		"did you mean treadle.stall.timeout?":                      {"--conf", "treadle.stall.timout=1s"},
		"did you mean tony.worker.gpus?":                           {"--conf", "treadle.worker.gpus=1"},
		"which has no GPU": {
			"--conf=tony.ps.instances=1", "--conf=treadle.ps.in-am=true", "--conf=tony.ps.gpus=1",
		},
		"set tony.am.node-label instead": {
			"--conf=tony.ps.instances=1", "--conf=treadle.ps.in-am=true", "--conf=tony.ps.node-label=big",
		},
		"neither constraints nor tags": {
			"--conf=tony.ps.instances=1", "--conf=treadle.ps.in-am=true", "--conf=tony.ps.allocation-tags=ps",
		},
		"image is none and not their tf": {
			"--conf=tony.ps.instances=1", "--conf=treadle.ps.in-am=true", "--conf=tony.docker.enabled=true",
			"--conf=tony.docker.ps.image=tf",
		},
		`"ib[", but must be a list of interfaces`: {"--conf=treadle.network.interface=ib["},
		`"10.0.0.0/33", but must be`:              {"--conf=treadle.network.interface=10.0.0.0/33"},
		`"10.0.0.1", but must be`:                 {"--conf=treadle.network.interface=10.0.0.1"},
		`"ib0,^lo", but must be`:                  {"--conf=treadle.network.interface=ib0,^lo"},
		"Horovod is not supported":                {"--conf", "tony.application.framework=Horovod"},
		"must be tensorflow, pytorch":             {"--conf", "tony.application.framework=jax"},
		"a standalone job has one task": {
			"--conf", "tony.application.framework=standalone", "--conf", "tony.ps.instances=1",
		},
		"has no rank in a pytorch job": {
			"--conf=tony.application.framework=pytorch", "--conf=tony.chief.instances=1", "--conf=tony.ps.instances=1",
		},
		"meets at its scheduler": {"--conf", "tony.application.framework=mxnet"},
		"need one another's addresses": {
			"--conf", "tony.application.framework=pytorch", "--conf", "tony.application.distributed-mode=fcfs",
		},
		"must be true or false":                 {"--conf", "tony.docker.enabled=yes"},
		"cap of 0 in tony.worker.max-instances": {"--conf", "tony.worker.max-instances=0"},
		"2 tasks, above the cap of 1": {
			"--conf", "tony.ps.instances=1", "--conf", "tony.task.max-total-instances=1",
		},
		"2048 MB, above the cap of 1024": {"--conf", "tony.task.max-total-memory=1g"},
		"2 GPUs, above the cap of 1": {
			"--conf", "tony.worker.gpus=2", "--conf", "tony.task.max-total-gpus=1",
		},
		"more than 100000 tasks": {"--conf", "tony.ps.instances=2000000000"},
		"there is no such group": {
			"--conf", "tony.application.dependency.worker.timeout.after.A=1",
		},
		"is in both": {
			"--conf", "tony.application.prepare-stage=worker", "--conf", "tony.application.training-stage=worker",
		},
		"ps tasks would never start": {
			"--conf", "tony.application.prepare-stage=worker", "--conf", "tony.ps.instances=1",
		},
		`"stray" is not a flag`:              {"stray"},
		`"" is not a flag`:                   {""},
		"--src_dir needs a value: DIR":       {"--src_dir"},
		"write --task_params=--local":        {"--task_params", "--local"},
		"--local takes no value":             {"--local=false"},
		`is "1.5g", but must be a size`:      {"--conf", "tony.worker.memory=1.5g"},
		`tony.worker.gpus is "-1"`:           {"--conf", "tony.worker.gpus=-1"},
		"a duration with its unit":           {"--conf", "treadle.stop.grace=30"},
		"a port, or a range":                 {"--conf", "treadle.control.ports=9-8"},
		"treadle.stagin.dir is not a settin": {"--conf", "treadle.stagin.dir=x"},
		"no task to wait for": {
			"--conf", "tony.application.untracked.jobtypes=worker",
		},
		"a task type is a letter":        {"--conf", "tony.a:b.instances=1"},
		"not the name of an environment": {"--shell_env", "A B=1"},
		"one chief at most":              {"--conf", "tony.chief.instances=2"},
		"--conf_file":                    {"--conf_file", "missing.xml"},
	} {
		_, _, err := build(append([]string{"--executes", "run", "--conf", "tony.worker.instances=1"}, args...)...)
		if _, isUsage := errors.AsType[UsageError](err); !isUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestWhoSharesAndWhoIsChief(t *testing.T) {
	for want, extra := range map[string][]string{
		"[worker:0 worker:1] true":          {"ps", "evaluator"},
		"[chief:0 worker:0 worker:1] false": {"chief"},
		"[worker:0 worker:1] false":         {"chief", "ps"},
	} {
		args := []string{"--executes", "run"}
		for _, name := range extra {
			args = append(args, "--conf", "tony."+name+".instances=1")
		}
		spec := mustBuild(t, args...)
		if got := fmt.Sprint(spec.Sharers(), spec.IsChief(TaskID{Worker, 0})); got != want {
			t.Errorf("%v: got %s", extra, got)
		}
	}
}

func writeSettings(t *testing.T, name string, pairs ...string) string {
	t.Helper()
	settings := hadoopconf.Conf{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, settings.XML(), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func conf(pairs ...string) []string {
	args := []string{"--executes", "run"}
	for _, pair := range pairs {
		args = append(args, "--conf", pair)
	}
	return args
}

func TestWhichFileWins(t *testing.T) {
	t.Setenv("TREADLE_CLASSPATH_FILES", writeSettings(t, "tony.xml", "tony.application.name=classpath",
		"tony.application.type=classpath", "tony.yarn.queue=classpath"))
	t.Setenv("TONY_CONF_DIR", filepath.Dir(writeSettings(t, "tony-site.xml", "tony.yarn.queue=site")))
	own := writeSettings(t, "own.xml", "tony.application.name=${tony.yarn.queue} <&>", "tony.yarn.queue=own")
	for want, args := range map[string][]string{
		"classpath classpath site": conf(),
		"site <&> TONY site":       append(conf(), "--conf_file", "file://"+own),
		"flag <&> TONY flag":       append(conf("tony.yarn.queue=first", "tony.yarn.queue=flag"), "--conf_file", own),
	} {
		if spec := mustBuild(t, args...); spec.Name+" "+spec.Kind+" "+spec.Queue != want {
			t.Errorf("got %s %s %s, want %s", spec.Name, spec.Kind, spec.Queue, want)
		}
	}
}

func TestFinalSettingsHoldTheCommandAndTheLists(t *testing.T) {
	t.Setenv("WHO", "me")
	file := writeSettings(t, "tony.xml", "tony.containers.resources=a.zip#archive", "tony.containers.envs=A=1")
	spec := mustBuild(t, "--conf_file", file, "--executes", "run ${env.WHO} ${HOME}", "--conf",
		"tony.containers.resources=lost",
		"--conf", "tony.containers.resources=b c,,d", "--container_env", "YARN_CONTAINER_RUNTIME_X=$B", "--shell_env",
		"C=${env.WHO}", "--hdfs_classpath", "e,f")
	got := []any{spec.Settings, spec.Files, spec.NodeEnv, spec.Env["C"], spec.LaunchEnv("")}
	want := []any{
		hadoopconf.Conf{
			"tony.worker.instances": "2", commandKey: "run me ${HOME}", resourcesKey: "a.zip#archive,b c,,d",
			containerEnvKey: "A=1,YARN_CONTAINER_RUNTIME_X=$B", executionEnvKey: "C=${env.WHO}",
		},
		[]FileList{
			{Origin: resourcesKey, Items: []string{"a.zip#archive", "b c", "d"}},
			{Origin: "--hdfs_classpath", Items: []string{"e", "f"}, Optional: true},
		},
		[]string{"A", "YARN_CONTAINER_RUNTIME_X"}, "me", map[string]string{"YARN_CONTAINER_RUNTIME_X": "$B"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestKeysWithoutEffectAreReported(t *testing.T) {
	for pair, want := range map[string]string{
		"tony.worker.instance=2":                      "did you mean tony.worker.instances?",
		"tony.worker.memroy=2g":                       "did you mean tony.worker.memory?",
		"tonny.worker.gpus=1":                         "did you mean tony.worker.gpus?",
		"tony.aplication.name=x":                      "did you mean tony.application.name?",
		"tony.worker.max-restarts=1":                  "did you mean treadle.worker.max-restarts?",
		"tony.wroker.memory=2g":                       "no wroker tasks; did you mean worker?",
		"tony.evaluater.instances=1":                  "did you mean tony.evaluator.instances?",
		"tony.application.untracked.jobtypes=workers": "did you mean worker?",
		"tony.ps.memory=1g":                           "the job has no ps tasks",
		"tony.history.location=/h":                    "treadle.history.dir",
		"tony.application.security.enabled=true":      "security is detected",
		"tony.docker.worker.image=x":                  "without tony.docker.enabled",
		"tony.am.gpus=1":                              "for single-node",
		"mapreduce.job.queuename=x":                   "docs/reference/configuration.md lists them",
		"tony.application.group.A=worker,chef":        "names chef, which the job does not have",
		"tony.docker.enabled=true":                    "worker tasks run outside Docker",
		"base=${base}":                                "",
		"tony.ps.max-instances=3":                     "",
		"tony.ps.instances=0":                         "",
	} {
		_, warnings, err := build(conf("tony.worker.instances=1", pair)...)
		if err != nil || len(warnings) != min(len(want), 1) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%s: got %q, %v; want %q", pair, warnings, err, want)
		}
	}
}

func TestRolesAndStages(t *testing.T) {
	const failOn = "tony.application.fail-on-worker-failure-enabled="
	for want, pairs := range map[string][]string{
		"db tracked 2 true, ps untracked 2 true, tensorboard sidecar 2 false, worker tracked 2 true": {logDirKey +
			"=logs"},
		"db tracked 2 true, ps untracked 2 true, tensorboard sidecar 2 true, worker tracked 2 true": {
			logDirKey + "=logs", failOn + "TRUE",
		},
		"db tracked 1 false, ps untracked 2 true, worker tracked 2 false": {
			failOn + "false", "tony.application.prepare-stage=db",
		},
		"db tracked 1 true, ps untracked 2 true, worker tracked 2 false": {
			failOn + "false", "tony.application.training-stage=ps, worker",
			"tony.application.stop-on-failure-jobtypes=db",
		},
		"am tracked 0 true, db sidecar 2 false, ps untracked 2 true, worker tracked 2 true": {
			"tony.application.enable-preprocess=true", "tony.application.sidecar.jobtypes=db",
		},
	} {
		var types []string
		for _, each := range mustBuild(t, conf(append(pairs, "tony.ps.instances=1", "tony.db.instances=1")...)...).
			Types {
			types = append(types, fmt.Sprint(each.Name, " ", each.Role, " ", each.Stage, " ", each.Vital))
		}
		if got := strings.Join(types, ", "); got != want {
			t.Errorf("%q: got %s", pairs, got)
		}
	}
}

func TestAJobWithoutInstancesRunsOneTaskOfTheMastersSize(t *testing.T) {
	spec, _, err := build(conf("tony.am.memory=8g", "tony.am.gpus=1", "tony.am.command=own")...)
	if err != nil {
		t.Fatal(err)
	}
	want := []TaskType{
		{
			Name:      Solo,
			Instances: 1,
			Resources: Resources{8192, 1, 1},
			Command:   "own",
			Role:      Tracked,
			Stage:     Training,
			Vital:     true,
		},
	}
	if diff := cmp.Diff([]any{want, Resources{1024, 1, 0}}, []any{spec.Types, spec.Master}); diff != "" {
		t.Error(diff)
	}
}

func TestTypesFallBackOnTheApplicationsPlacement(t *testing.T) {
	spec := mustBuild(t, conf("tony.ps.instances=1", "tony.application.node-label=all", "tony.ps.node-label=cpu",
		"tony.containers.allocation-tags=a,b",
		"tony.containers.placement-spec=NOTIN,NODE,a", "tony.docker.enabled=true", "tony.docker.containers.image=base",
		"tony.docker.worker.image=cuda",
		"tony.docker.containers.mount=/a:/a:ro,/b:/b:rw")...)
	ps, worker := spec.Type("ps"), spec.Type(Worker)
	got := []any{
		ps.Label, worker.Label, ps.Placement, ps.Tags, spec.MasterImage, ps.Image, spec.LaunchEnv(worker.Image),
	}
	want := []any{"cpu", "all", "NOTIN,NODE,a", []string{"a", "b"}, "base", "base", map[string]string{
		"YARN_CONTAINER_RUNTIME_TYPE": "docker", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": "cuda",
		"YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS": "/a:/a:ro,/b:/b:rw",
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatTonYLetsPassIsNotRefused(t *testing.T) {
	spec, warnings, err := build(append(conf(
		"tony.worker.instances=1", "tony.ps.instances=0", "tony.ps.memory=0",
		"tony.containers.envs=BARE,X=1,y,SKIP_HADOOP_PATH",
		"tony.docker.enabled=true", "tony.docker.am.image=small", "tony.docker.worker.image=big",
		"tony.application.hadoop.location=hdfs:///h.tgz",
	), "--shell_env", "a.b=1,B=2")...)
	if err != nil {
		t.Fatal(err)
	}
	got := []any{spec.Env, spec.MasterImage, spec.Files[0].Items, warnings}
	want := []any{
		map[string]string{"BARE": "", "X": "1,y", "SKIP_HADOOP_PATH": "", "a.b": "1,B=2"}, "small",
		[]string{"hdfs:///h.tgz#archive"},
		[]string{
			"a.b is one variable whose value has commas, where TonY would make several; give the flag once for each",
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
