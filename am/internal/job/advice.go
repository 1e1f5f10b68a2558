package job

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

var (
	missingModule = regexp.MustCompile(`(?:Error|python[\d.]*): No module named '?([\w.]+)`)
	lostPeer      = regexp.MustCompile(`(?i)unavailable|collective|coordination service|connection (reset|closed)`)
	// Keras 3 gives a strategy's reduce a whole batch, and then a scalar with an axis (Keras's issue 20585).
	kerasReduce = regexp.MustCompile(
		`ValueError: (Attempt to convert a value \(.*PerReplica|Invalid reduction dimension 0 for input with 0 dim)`)
)

// advise returns the fix for a failure, or "" if its cause is not a known one.
func (m *Machine) advise(t *task, outcome history.Event, loss Loss) string {
	memoryKey := "tony." + t.kind.Name + ".memory"
	memory := fmt.Sprintf("Its limit was %d MB", t.size.MemoryMB)
	if peak := t.activity.Usage.PeakMemoryMB; peak > 0 {
		memory += fmt.Sprintf(", and the highest sample of its memory was %d MB", peak)
	}
	switch loss {
	case PhysicalMemory:
		return fmt.Sprintf("%s. Raise %s, or keep less in memory: smaller batches and shuffle buffers, no cache().",
			memory, memoryKey)
	case VirtualMemory:
		return fmt.Sprintf("That is address space, of which TensorFlow and CUDA reserve far more than they use. "+
			"Have yarn.nodemanager.vmem-check-enabled set to false on the nodes, "+
			"or yarn.nodemanager.vmem-pmem-ratio raised. Raising %s also raises this limit.", memoryKey)
	case Preempted:
		return m.adviseOnInterruption() + " A queue with guaranteed capacity (tony.yarn.queue) is not preempted."
	case NodeLost:
		return "The node is down, frozen or cut off; `yarn node -list -all` shows its state. " +
			m.adviseOnInterruption()
	}
	exit := outcome.Exit
	if exit == nil {
		return jobspec.AdviseOnArchitecture(outcome.Text)
	}
	stderr := strings.Join(exit.Stderr, "\n")
	module := missingModule.FindStringSubmatch(stderr)
	if exit.Code != 1 {
		module = nil // the missing module is not what ended Python
	}
	switch {
	case t.id.Type == jobspec.TensorBoard && exit.Code == 127 &&
		strings.Contains(t.kind.Command, jobspec.BoardMainVariable):
		interpreter, _, _ := strings.Cut(t.kind.Command, " ")
		return fmt.Sprintf("The shell did not find TensorBoard's interpreter, %s. "+
			"Set tony.python-exec-path to a Python that has TensorBoard.", interpreter)
	case t.id.Type == jobspec.TensorBoard && exit.Code == 127:
		return "The shell did not find TensorBoard's command. Check tony.tensorboard.command."
	case t.id.Type == jobspec.TensorBoard && module != nil:
		return fmt.Sprintf("TensorBoard's interpreter lacks the module %s. "+
			"Install it there, or set tony.python-exec-path to a Python that has it.", module[1])
	case module != nil && m.spec.Venv != "":
		return fmt.Sprintf(
			"Install the module %s in the environment and pack %s again. If it is your own, put it in --src_dir.",
			module[1], m.spec.Venv)
	case module != nil:
		return fmt.Sprintf("This Python lacks the module %s. Ship an environment that has it with --python_venv. "+
			"If it is your own, put it in --src_dir.", module[1])
	case exit.Code == 127 && m.spec.Venv != "" && m.spec.Interpreter != "" &&
		strings.Contains(stderr, m.spec.Interpreter+": "):
		return "The archive has that interpreter, but it may link to a Python that this node lacks. " +
			"Pack the environment with conda-pack, which includes Python."
	case exit.Code == 127:
		return "The shell did not find the command. Check --executes and --python_binary_path; " +
			"src_dir's content is in ./, and the environment in ./venv."
	case exit.Code == 126:
		return jobspec.AdviseOnArchitecture(stderr)
	case exit.Code == 137:
		return fmt.Sprintf("SIGKILL most often comes from the kernel, when memory runs out. %s; raise %s.",
			memory, memoryKey)
	case kerasReduce.MatchString(stderr):
		return "If that came from Keras 3's fit or evaluate, it is Keras's bug 20585 with " +
			"MultiWorkerMirroredStrategy. Use treadle.keras.strategy() in that strategy's place. " +
			"Or install tf-keras, use tf.keras, and give --shell_env TF_USE_LEGACY_KERAS=1."
	case strings.Contains(stderr, "Address already in use") && m.spec.HoldPort:
		return "Treadle keeps the task's ports reserved. A server must set SO_REUSEADDR to take one; " +
			"or set treadle.port.hold=false."
	case strings.Contains(stderr, "OOM when allocating") || strings.Contains(stderr, "CUDA out of memory"):
		return "The GPU's memory is full. Use a smaller batch, or a smaller model."
	}
	return ""
}

// adviseOnSidecar records the advice on a sidecar's failure, which will not be in the job's summary.
func (m *Machine) adviseOnSidecar(t *task, f failure) {
	if f.Advice != "" && !f.Loss.isInterruption() {
		m.recordf(history.Warning, "the job goes on without %s. %s", t.id, f.Advice)
	}
}

// adviseAtEnd adds what is known only when all tasks have ended.
func (m *Machine) adviseAtEnd(end history.Event) string {
	advice := []string{end.Advice}
	if end.Exit != nil && lostPeer.MatchString(strings.Join(end.Exit.Stderr, "\n")) {
		advice = append(advice, strings.TrimPrefix(m.describeUnevenFeeds(), ". "))
	}
	if m.firstRestart != "" && end.Result == history.Failed {
		advice = append(advice, "That was after a restart. The first failure was: "+m.firstRestart)
	}
	return strings.Join(slices.DeleteFunc(advice, func(text string) bool { return text == "" }), "\n")
}

// noteRestart remembers the failure behind the job's first restart, for the advice at its end.
func (m *Machine) noteRestart(f failure) {
	if m.firstRestart != "" {
		return
	}
	m.firstRestart, _, _ = strings.Cut(f.Text, "\n")
	if f.Exit != nil && len(f.Exit.Stderr) > 0 {
		m.firstRestart += "; its stderr ended with: " + f.Exit.Stderr[len(f.Exit.Stderr)-1]
	}
}

func (m *Machine) adviseOnInterruption() string {
	if m.interruptions >= m.spec.MaxInterruptions {
		return fmt.Sprintf("The job has been interrupted %d times; raise treadle.max-interruptions.", m.interruptions+1)
	}
	return "With tony.am.retry-count=1 the job starts again after this, without using up that retry; " +
		"resume from a checkpoint."
}
