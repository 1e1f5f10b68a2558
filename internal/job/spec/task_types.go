package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/text/spelling"
)

const (
	masterMemoryMB, soloMemoryMB = 1024, 2048
	// maxTasks keeps a mistyped count from exhausting the master's memory.
	maxTasks = 100_000
)

// The sidecar's runner fills these into its default command.
const (
	// BoardMainVariable holds the script that starts TensorBoard on a private socket.
	BoardMainVariable = "TREADLE_TB_MAIN"
	// BoardSourceVariable holds the flag that names TensorBoard's folders, which only its node can choose.
	BoardSourceVariable = "TREADLE_TB_SOURCE"
)

func (d *draft) isSet(key string) bool { return d.Settings[key] != "" }

func (d *draft) addSidecar(interpreter string) {
	if d.LogDir == "" {
		return
	}
	board := d.typeNamed(TensorBoard)
	board.Instances = 1
	board.Command = cmp.Or(board.Command,
		interpreter+` "$`+BoardMainVariable+`" "$`+BoardSourceVariable+`" --port "$TB_PORT"`)
	if !d.isSet("tony.tensorboard.vcores") {
		board.Resources.VCores = 2
	}
	d.sidecars = append(d.sidecars, TensorBoard)
}

func (d *draft) hasTasks(taskType string) bool {
	return d.types[taskType] != nil && d.types[taskType].Instances > 0
}

func (d *draft) addTypes() error {
	d.MasterImage = cmp.Or(d.MasterImage, d.image)
	if !d.docker {
		d.MasterImage = ""
	}
	d.warnOfUnusedKeys()
	d.addSolo()
	for _, name := range slices.Sorted(maps.Keys(d.types)) {
		if d.hasTasks(name) {
			if err := d.addType(d.types[name]); err != nil {
				return err
			}
		}
	}
	if !slices.ContainsFunc(d.Types, func(t TaskType) bool { return t.Role == Tracked && t.Stage != Preprocessing }) {
		return Usagef(
			"the job has no task to wait for, so it would never end; add one, as in --conf tony.worker.instances=1")
	}
	for _, t := range d.Types {
		if t.Role != Tracked && t.Stage == Training && !slices.ContainsFunc(d.Types, func(t TaskType) bool {
			return t.Role == Tracked && t.Stage == Training
		}) {
			return Usagef("%s tasks would never start, as the job ends with its prepare stage; "+
				"check tony.application.prepare-stage", t.Name)
		}
	}
	return nil
}

// addSolo adds the task that the tony.am keys describe, if the job has no other tasks or has a preprocessing stage.
func (d *draft) addSolo() {
	single := !slices.ContainsFunc(slices.Collect(maps.Keys(d.types)), func(name string) bool {
		return d.hasTasks(name) && name != TensorBoard
	})
	if !single && !d.preprocess {
		for _, key := range []string{"tony.am.gpus", "tony.am.command", "tony.am.resources"} {
			if d.isSet(key) && d.Settings[key] != "0" {
				d.warnf("%s has no effect here: it is for single-node and preprocessing jobs", key)
			}
		}
		d.Master.GPUs = 0
		return
	}
	solo := d.typeNamed(Solo)
	solo.Instances = 1
	solo.Resources = d.Master
	solo.Command = d.soloCommand
	solo.Label = d.MasterLabel
	solo.files = d.soloFiles
	solo.Image = d.MasterImage
	if !d.isSet("tony.am.memory") {
		solo.Resources.MemoryMB = soloMemoryMB
	}
	d.preprocess = !single
	d.Master = Resources{MemoryMB: min(d.Master.MemoryMB, masterMemoryMB), VCores: 1}
}

func (d *draft) addType(draft *typeDraft) error {
	t := draft.TaskType
	if t.Name == Chief && t.Instances > 1 && d.Framework == TensorFlow {
		return Usagef("TensorFlow takes one chief at most; lower tony.chief.instances")
	}
	t.Command = cmp.Or(t.Command, d.command)
	if t.Command == "" {
		return Usagef("there is nothing to run; give --executes or tony.%s.command", t.Name)
	}
	switch {
	case slices.Contains(d.sidecars, t.Name):
		t.Role = Sidecar
		t.Vital = d.failOnAny == "true"
	case slices.Contains(d.untracked, t.Name):
		t.Role, t.Vital = Untracked, true
	default:
		t.Role = Tracked
		t.Vital = d.failOnAny != "false" || t.Name == Solo
	}
	t.Vital = t.Vital || slices.Contains(d.vital, t.Name)

	inPreparing, inTraining := slices.Contains(d.preparing, t.Name), slices.Contains(d.training, t.Name)
	switch {
	case inPreparing && inTraining:
		return Usagef("%s is in both tony.application.prepare-stage and training-stage; remove it from one", t.Name)
	case t.Name == Solo && d.preprocess:
		t.Stage = Preprocessing
	case inPreparing || len(d.preparing) == 0 && len(d.training) > 0 && !inTraining:
		t.Stage = Preparing
	default:
		t.Stage = Training
	}

	t.Label = cmp.Or(t.Label, d.Label)
	t.Placement = cmp.Or(t.Placement, d.placement)
	if len(t.Tags) == 0 {
		t.Tags = d.allocationTags
	}
	if len(t.Tags) == 0 && t.Placement != "" && d.applicationPlacement != "" {
		t.Placement = "AND(" + t.Placement + ":" + d.applicationPlacement + ")"
	} else if len(t.Tags) == 0 {
		t.Placement = cmp.Or(t.Placement, d.applicationPlacement)
	}
	t.Image = cmp.Or(t.Image, d.image)
	if !d.docker {
		t.Image = ""
	} else if t.Image == "" {
		d.warnf("%s tasks run outside Docker, "+
			"as neither tony.docker.%[1]s.image nor tony.docker.containers.image is set", t.Name)
	}
	if err := d.addDeadline(&t, draft.deadlines); err != nil {
		return err
	}
	d.addFiles(FileList{Origin: "tony." + t.Name + ".resources", Items: draft.files, Type: t.Name})
	d.Types = append(d.Types, t)
	return nil
}

func (d *draft) addDeadline(t *TaskType, byGroup map[string]*Deadline) error {
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		deadline, key := byGroup[group], "tony.application.dependency."+t.Name+".timeout.after."+group
		switch {
		case deadline.Limit < 0:
			if d.isSet(key + ".ignored") {
				d.warnf("%s.ignored has no effect without %[1]s", key)
			}
			continue
		case t.Deadline != nil:
			return Usagef("%s: a type can depend on one group, and this one depends on %s too; join the groups",
				key, t.Deadline.Group)
		case len(d.groups[group].types) == 0:
			return Usagef("%s: there is no such group; list its types in tony.application.group.%s", key, group)
		}
		deadline.Types = slices.DeleteFunc(slices.Clone(d.groups[group].types), func(name string) bool {
			return !d.hasTasks(name)
		})
		if len(deadline.Types) > 0 {
			t.Deadline = deadline
		} else {
			d.warnf("%s has no effect here: the job has no task of that group", key)
		}
	}
	return nil
}

// warnOfUnusedKeys reports settings for what the job does not have, which is often a mistyped name.
func (d *draft) warnOfUnusedKeys() {
	usual := []string{Chief, Worker, Evaluator, TensorBoard}
	present := slices.DeleteFunc(slices.Sorted(maps.Keys(d.types)), func(name string) bool { return !d.hasTasks(name) })
	hint := func(name string) string {
		if meant := spelling.Nearest(name, present); meant != "" {
			return "; did you mean " + meant + "?"
		}
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(d.types)) {
		meant := spelling.Nearest(name, usual)
		if d.hasTasks(name) && meant != "" && meant != name && !d.hasTasks(meant) {
			d.warnf("tony.%s.instances makes a task type of your own; did you mean tony.%s.instances?", name, meant)
		}
		if d.hasTasks(name) || d.isSet("tony."+name+".instances") {
			continue
		}
		for _, key := range d.types[name].keys {
			if !strings.HasSuffix(key, ".max-instances") {
				d.warnf("%s has no effect here: the job has no %s tasks%s", key, name, hint(name))
			}
		}
	}
	listed := slices.Concat(d.untracked, d.sidecars, d.vital, d.preparing, d.training)
	for _, group := range d.groups {
		listed = append(listed, group.types...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(listed))) {
		if !d.hasTasks(name) && !slices.Contains(usual, name) && name != ParameterServer {
			d.warnf("a list of job types names %s, which the job does not have%s", name, hint(name))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(d.Settings)) {
		if !d.docker && strings.HasPrefix(key, "tony.docker.") &&
			(strings.HasSuffix(key, ".image") || key == "tony.docker.containers.mount") {
			d.warnf("%s has no effect without tony.docker.enabled=true", key)
		}
	}
}

func (d *draft) checkFramework() error {
	tasks := 0
	for _, t := range d.Types {
		if t.Role != Sidecar && t.Name != Solo {
			tasks += t.Instances
		}
	}
	switch {
	case d.Framework == "horovod":
		return Usagef("Horovod is not supported yet; " +
			"use tony.application.framework=tensorflow with MultiWorkerMirroredStrategy, or pytorch")
	case tasks == 0:
	case d.Framework == Standalone && tasks > 1:
		return Usagef(
			"a standalone job has one task, and this has %d; lower the instances, or change tony.application.framework",
			tasks)
	case d.Framework == PyTorch && !d.hasTasks(Worker):
		return Usagef("a pytorch job needs workers; set tony.worker.instances")
	case d.Framework == PyTorch && d.hasTasks(Chief) && d.hasTasks(ParameterServer):
		return Usagef("a chief beside parameter servers does not train, so it has no rank in a pytorch job; " +
			"leave out tony.chief.instances")
	case d.Framework == MXNet && !d.hasTasks("scheduler"):
		return Usagef("an mxnet job meets at its scheduler; set tony.scheduler.instances=1")
	case !d.Gang && (d.Framework == PyTorch || d.Framework == MXNet):
		return Usagef("%s tasks need one another's addresses; set tony.application.distributed-mode=GANG", d.Framework)
	}
	return nil
}

func (d *draft) checkCaps() error {
	var tasks, memory, vcores, gpus int64
	for _, t := range d.Types {
		if limit := d.types[t.Name].maxInstances; limit >= 0 && t.Instances > limit {
			return Usagef("tony.%s.instances is %d, above the cap of %d in tony.%[1]s.max-instances",
				t.Name, t.Instances, limit)
		}
		count := int64(t.Instances)
		tasks += count
		if tasks > maxTasks {
			return Usagef("the job has more than %d tasks; lower tony.%s.instances", maxTasks, t.Name)
		}
		memory += count * t.Resources.MemoryMB
		vcores += count * int64(t.Resources.VCores)
		gpus += count * int64(t.Resources.GPUs)
	}
	for _, total := range []struct {
		name, unit string
		sum, limit int64
	}{
		{"instances", "tasks", tasks, int64(d.maxTasks)}, {"memory", "MB", memory, d.maxTotal.MemoryMB},
		{"vcores", "vcores", vcores, int64(d.maxTotal.VCores)}, {"gpus", "GPUs", gpus, int64(d.maxTotal.GPUs)},
	} {
		if total.limit >= 0 && total.sum > total.limit {
			return Usagef("the job asks for %d %s, above the cap of %d in tony.task.max-total-%s",
				total.sum, total.unit, total.limit, total.name)
		}
	}
	return nil
}
