package submit

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

var stageNames = map[jobspec.Stage]string{
	jobspec.Preprocessing: "preprocessing", jobspec.Preparing: "prepare", jobspec.Training: "training",
}

// printPlan prints what a dry run has found. It gives only the names of variables, since their values may be secrets.
func (s *submission) printPlan(files *staging.Plan, admitted admission, home string) error {
	if admitted.queueRefusal != "" {
		s.warn("unless a placement rule chooses another queue, the job will be refused: " + admitted.queueRefusal)
	}
	manifest, spec := s.manifest, s.manifest.Spec
	var plan strings.Builder
	line := func(title, text string) {
		if text != "" {
			fmt.Fprintf(&plan, "%-13s%s\n", title, escape.Controls(text))
		}
	}
	onYARN := func(title, text string) {
		if !manifest.Local {
			line(title, text)
		}
	}
	line("Name", spec.Name)
	line("User", manifest.User.Name)
	line("Framework", spec.Framework)
	onYARN("Queue", spec.Queue)
	if manifest.Local {
		line("Runs on", "this machine")
	}
	if !spec.Gang {
		line("Mode", "FCFS: each task starts as soon as it has a container")
	}
	onYARN("Master", spec.MasterContainer().String())
	if hosted := spec.Hosted(); hosted.InMaster {
		line("  holds", fmt.Sprintf("%d × %s, and %s for itself", hosted.Instances, hosted.Name, spec.Master))
	}
	onYARN("  label", cmp.Or(spec.MasterLabel, spec.Label))
	onYARN("  image", spec.MasterImage)
	byStage := func(a, b jobspec.TaskType) int { return cmp.Compare(a.Stage, b.Stage) }
	for _, t := range slices.SortedStableFunc(slices.Values(spec.Types), byStage) {
		line("Tasks", fmt.Sprintf("%d × %s, each of %s; %s, in the %s stage",
			t.Instances, t.Name, t.Resources, t.Role, stageNames[t.Stage]))
		line("  command", t.Command)
		if t.InMaster {
			line("  runs in", "the master's container")
		}
		if t.MaxRestarts > 0 {
			line("  restarts", fmt.Sprint("up to ", t.MaxRestarts))
		}
		onYARN("  label", t.Label)
		onYARN("  placement", t.Placement)
		onYARN("  image", t.Image)
	}
	onYARN("Network", strings.Join(spec.Interfaces, ", or else "))
	line("Variables", strings.Join(slices.Sorted(maps.Keys(spec.Env)), ", "))
	title := "Files"
	for _, file := range files.Describe() {
		line(title, file)
		title = ""
	}
	staged, histories := jobmanifest.Folders(spec, manifest.Base, home)
	line("Staging", staged)
	line("History", histories)
	if len(manifest.TokenSystems) > 0 {
		line("Tokens", "for hdfs://"+strings.Join(manifest.TokenSystems, ", hdfs://"))
	}
	if s.flags.Debug {
		plan.WriteString("\n")
		plan.Write(spec.PublicSettings.XML())
	}
	_, err := io.WriteString(s.stdout, plan.String())
	return err
}
