package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/client/bench"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/inspect"
	"github.com/treadle-ml/treadle/internal/storage"
)

// baselineAllowance covers importing TensorFlow and building each candidate pipeline.
const baselineAllowance = 5 * time.Minute

// A baseline is the answer of python/treadle/_baseline.py.
type baseline struct {
	RowsPerSecond float64 `json:"rows_per_second,omitempty"`
	CoresBusy     float64 `json:"cores_busy,omitempty"`
	Pipeline      string  `json:"pipeline,omitempty"`
	// Unavailable says why there are no figures.
	Unavailable string `json:"unavailable,omitempty"`
}

func measureBaseline(ctx context.Context, dataset inspect.Dataset, trial bench.Trial) baseline {
	if dataset.TableFormat != "" {
		return baseline{Unavailable: "TensorFlow has no reader for " + dataset.TableFormat}
	}
	if slices.ContainsFunc(dataset.Paths, func(path string) bool { return !storage.IsLocal(path) }) {
		return baseline{Unavailable: "it is compared on local files only; copy some here to see it"}
	}
	python, err := exec.LookPath("python3")
	if err != nil {
		python, err = exec.LookPath("python")
		if err != nil {
			return baseline{Unavailable: "there is no Python on the PATH"}
		}
	}
	// tf.data knows no key=value folders, so it reads only the files' own columns.
	dataset.Features = slices.DeleteFunc(slices.Clone(dataset.Features), func(feature batch.Feature) bool {
		return feature.Partition
	})
	request, _ := json.Marshal(struct { // it holds nothing that JSON refuses
		inspect.Dataset
		BatchSize int     `json:"batch_size"`
		Threads   int     `json:"threads"`
		Shuffle   bool    `json:"shuffle"`
		Seconds   float64 `json:"seconds"`
	}{dataset, trial.BatchSize, trial.Threads, trial.Shuffle, trial.Duration.Seconds()})

	ctx, cancel := context.WithTimeout(ctx, baselineAllowance+4*trial.Duration)
	defer cancel()
	var stderr bytes.Buffer
	process := exec.CommandContext(ctx, python, baselineProgram()...)
	process.Stdin = bytes.NewReader(request)
	process.Stderr = &stderr
	process.WaitDelay = time.Second
	process.Env = append(os.Environ(), "NO_GCE_CHECK=true") // or TensorFlow may ask a metadata address for credentials
	allocator := "the default allocator"
	if library := findTcmalloc(); library != "" && os.Getenv("LD_PRELOAD") == "" {
		process.Env = append(process.Env, "LD_PRELOAD="+library)
		allocator = "tcmalloc"
	}
	answer, err := process.Output()
	var measured baseline
	if err == nil {
		err = json.Unmarshal([]byte(lastLine(string(answer))), &measured)
	}
	if err != nil {
		return baseline{
			Unavailable: fmt.Sprintf("%s failed (%v): %s",
				python, cmp.Or(ctx.Err(), err), lastLine(stderr.String())),
		}
	}
	if measured.Pipeline != "" {
		measured.Pipeline += ", " + allocator
	}
	return measured
}

// findTcmalloc looks for the allocator that can double tf.data's speed.
func findTcmalloc() string {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	for _, folder := range []string{"/usr/lib/" + machine + "-linux-gnu", "/usr/lib64"} {
		library := filepath.Join(folder, "libtcmalloc_minimal.so.4")
		if _, err := os.Stat(library); err == nil {
			return library
		}
	}
	return ""
}

// baselineProgram prefers the copy that came with this binary, which any Python can run.
func baselineProgram() []string {
	if binary, err := os.Executable(); err == nil {
		for _, folder := range []string{"..", "../python/treadle"} { // in a wheel, and in a checkout
			script := filepath.Join(filepath.Dir(binary), folder, "_baseline.py")
			if _, err := os.Stat(script); err == nil {
				return []string{script}
			}
		}
	}
	return []string{"-m", "treadle._baseline"}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
