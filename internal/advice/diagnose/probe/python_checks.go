package probe

import (
	"cmp"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	pythonCheck     check.Name = "python"
	tensorFlowCheck check.Name = "tensorflow"
	feedCheck       check.Name = "feed"
	cudaCheck       check.Name = "cuda"

	oldestPython, oldestTensorFlow = "3.9", "2.13"
	// firstWithKeras3 is the first version of TensorFlow in which multi-worker fit fails under the plain strategy.
	firstWithKeras3 = "2.16"

	environmentFix = "Ship an environment with --python_venv, " +
		"or name one that is on the nodes with --python_binary_path."
	logFix = "The archive has all that Python printed."
)

func judgeMissingPython(spec *jobspec.Spec, err error, lastLine string) check.Check {
	fix := environmentFix
	if spec.Venv != "" {
		fix = "The environment may link to a Python that this node lacks. " +
			"Pack it with conda-pack, which includes Python."
	}
	if lastLine != "" {
		lastLine = ": " + lastLine
	}
	return pythonCheck.Failf("cannot run %s: %v%s", spec.Interpreter, err, lastLine).
		WithFix(cmp.Or(jobspec.AdviseOnArchitecture(lastLine), fix))
}

func (c *checker) judgeStep(done step) check.Check {
	switch done.Name {
	case "python":
		return judgePython(done, c.findings.Facts[PythonVersion])
	case "tensorflow":
		return c.warnUnlessTensorFlow(judgeTensorFlow(done))
	case "feed":
		return c.warnUnlessTensorFlow(judgeFeed(done))
	}
	return c.warnUnlessTensorFlow(judgeCUDA(done, c.findings.Facts["tensorflow.cuda"]))
}

func judgePython(done step, version string) check.Check {
	switch {
	case done.Error != "":
		return pythonCheck.Failf("%s", done.Error).WithFix(logFix)
	case done.Facts["ssl"] == "":
		return pythonCheck.Warnf("Python %s has no ssl module", version).
			WithFix("Libraries that use HTTPS will fail. " +
				"Build Python with OpenSSL's headers, or pack one with conda-pack.")
	}
	return pythonCheck.Passf("Python %s", version)
}

func judgeTensorFlow(done step) check.Check {
	version := done.Facts["version"]
	switch {
	case strings.Contains(done.Error, "No module named"):
		return tensorFlowCheck.Failf("%s", done.Error).WithFix("Install TensorFlow for this Python. " + environmentFix)
	case strings.Contains(done.Error, "GLIBC"):
		return tensorFlowCheck.Failf("%s", done.Error).
			WithFix("The environment needs newer libraries than the node has. Pack it on a system like the node's.")
	case done.Error != "":
		return tensorFlowCheck.Failf("%s", done.Error).WithFix(logFix)
	case isOlder(version, oldestTensorFlow):
		return tensorFlowCheck.Failf("TensorFlow %s", version).
			WithFix("The feed needs " + oldestTensorFlow + " or newer. " + environmentFix)
	case !isOlder(version, firstWithKeras3) && done.Facts["tf_keras"] == "":
		return tensorFlowCheck.Passf(
			"TensorFlow %s computes on the CPU; multi-worker model.fit needs treadle.keras.strategy(), or tf-keras",
			version)
	}
	return tensorFlowCheck.Passf("TensorFlow %s computes on the CPU", version)
}

func judgeFeed(done step) check.Check {
	switch {
	case strings.Contains(done.Error, "No module named 'numpy'"):
		return feedCheck.Failf("%s", done.Error).
			WithFix("Install NumPy for this Python, as installing TensorFlow does.")
	case done.Error != "":
		return feedCheck.Failf("%s", done.Error).WithFix(logFix)
	}
	return feedCheck.Passf("rows reach %s through shared memory", done.Facts["into"])
}

// judgeCUDA takes the version of CUDA that TensorFlow was built for, if any.
func judgeCUDA(done step, builtFor string) check.Check {
	switch {
	case done.Error == "":
		return cudaCheck.Passf("TensorFlow multiplies and convolves on the GPU, with CUDA %s", builtFor)
	case builtFor == "":
		return cudaCheck.Failf("%s; it was built without CUDA", done.Error).
			WithFix("Install tensorflow[and-cuda] in place of this TensorFlow.")
	}
	return cudaCheck.Failf("%s", done.Error).
		WithFix("Install tensorflow[and-cuda], which brings CUDA " + builtFor +
			" and cuDNN, and a driver that supports it. " + logFix)
}
