package profile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// workerInfo is the file of the RAPIDS user tools. Its numbers are read as text, so that an error can name their key.
type workerInfo struct {
	System struct {
		Cores   string `yaml:"numCores"`
		Memory  string `yaml:"memory"`
		Workers string `yaml:"numWorkers"`
	} `yaml:"system"`
	GPU struct {
		Name  string `yaml:"name"`
		Count string `yaml:"count"`
	} `yaml:"gpu"`
	Properties map[string]string `yaml:"softwareProperties"`
}

const nodeMemoryKey = "yarn.nodemanager.resource.memory-mb"

// ParseWorkerInfo reads the content of a worker_info.yaml, which source names.
func ParseWorkerInfo(source string, content []byte) (*Hardware, error) {
	var info workerInfo
	if err := yaml.Unmarshal(content, &info); err != nil {
		if _, isMisshapen := errors.AsType[*yaml.TypeError](err); isMisshapen {
			return nil, errors.New(
				"it must have the sections system, gpu and softwareProperties, each with lines such as `numCores: 32`")
		}
		return nil, err
	}
	memory, memoryErr := parseMemory(info.System.Memory)
	cores, coresErr := parseCount("system.numCores", info.System.Cores, 1)
	workers, workersErr := parseCount("system.numWorkers", cmp.Or(info.System.Workers, "1"), 1)
	gpus, gpusErr := parseCount("gpu.count", cmp.Or(info.GPU.Count, "0"), 0)
	if err := cmp.Or(coresErr, memoryErr, workersErr, gpusErr); err != nil {
		return nil, err
	}
	if info.GPU.Name != "" && info.GPU.Count == "" {
		gpus = 1
	}
	conf := hadoopconf.Conf{}
	for key, value := range info.Properties {
		conf[key[strings.LastIndex(key, ":")+1:]] = value // Dataproc puts the file's name first, as in yarn:
	}
	node := jobspec.Resources{
		MemoryMB: cmp.Or(positive(conf, nodeMemoryKey), memory), GPUs: gpus,
		VCores: cmp.Or(int(positive(conf, "yarn.nodemanager.resource.cpu-vcores")), cores),
	}
	h := &Hardware{Source: source, Pools: []pool{{Count: workers, Size: node, GPU: info.GPU.Name}}, CountsCores: true}
	h.configure(conf)
	if positive(conf, nodeMemoryKey) == 0 {
		h.Caveat = "All of a node's memory is taken to be YARN's; " + nodeMemoryKey +
			" under softwareProperties would say how much is."
	}
	if info.System.Workers == "" {
		h.Caveat = strings.TrimSpace(h.Caveat + " Without system.numWorkers, one node is assumed.")
	}
	return h, nil
}

func parseCount(key, text string, least int) (int, error) {
	const most = 1_000_000
	count, err := strconv.Atoi(text)
	if err != nil || count < least || count > most {
		return 0, fmt.Errorf("%s must be a whole number from %d to %d, not %q", key, least, most, text)
	}
	return count, nil
}

var memoryPattern = regexp.MustCompile(`(?i)^(\d{1,12}(?:\.\d+)?) ?([kmgt])(?:i?b|i)?$`)

// parseMemory takes every unit as a power of two, as Spark and YARN do.
func parseMemory(text string) (int64, error) {
	if match := memoryPattern.FindStringSubmatch(text); match != nil {
		number, _ := strconv.ParseFloat(match[1], 64) // the pattern allows only numbers
		unitBytes := int(1) << (10 * (1 + strings.Index("kmgt", strings.ToLower(match[2]))))
		if megabytes := number * float64(unitBytes) / (1 << 20); megabytes >= 1 && megabytes < 1<<31 {
			return int64(megabytes), nil
		}
	}
	return 0, fmt.Errorf("system.memory must be a size with its unit, such as 212992MiB or 208g, not %q", text)
}
