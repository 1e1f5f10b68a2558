package gpu

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const smiName = "nvidia-smi"

// findSMI resolves a path, a folder or a name. It returns "" for a name that is nowhere.
func findSMI(setting string, environ []string) string {
	setting = cmp.Or(setting, smiName)
	if strings.Contains(setting, "/") {
		if info, err := os.Stat(setting); err == nil && info.IsDir() {
			return setting + "/" + smiName
		}
		return setting
	}
	// A container's PATH is often bare.
	path, _ := variable(environ, "PATH")
	for _, folder := range append(filepath.SplitList(path), "/usr/bin", "/bin", "/usr/local/nvidia/bin") {
		if !filepath.IsAbs(folder) {
			continue
		}
		if found, err := exec.LookPath(filepath.Join(folder, setting)); err == nil {
			return found
		}
	}
	return ""
}

// smiReport is the part of `nvidia-smi -q -x` that is read.
type smiReport struct {
	XMLName xml.Name  `xml:"nvidia_smi_log"`
	Cards   []smiCard `xml:"gpu"`
}

type smiCard struct {
	UUID        string        `xml:"uuid"`
	Name        string        `xml:"product_name"`
	Utilization string        `xml:"utilization>gpu_util"`
	Memory      smiMemory     `xml:"fb_memory_usage"`
	MIGMode     string        `xml:"mig_mode>current_mig"`
	Instances   []smiInstance `xml:"mig_devices>mig_device"`
	Processes   []smiProcess  `xml:"processes>process_info"`
}

type smiMemory struct {
	Used  string `xml:"used"`
	Total string `xml:"total"`
}

// smiPlace says where in a card an instance or a process is.
type smiPlace struct {
	GPUInstance     string `xml:"gpu_instance_id"`
	ComputeInstance string `xml:"compute_instance_id"`
}

type smiInstance struct {
	smiPlace
	Index  string    `xml:"index"`
	Memory smiMemory `xml:"fb_memory_usage"`
}

type smiProcess struct {
	smiPlace
	Type string `xml:"type"` // C for compute, G for graphics, M for MPS, or several, as in C+G
}

func askSMI(ctx context.Context, smi *tool) ([]reading, error) {
	output, err := smi.run(ctx, "-q", "-x")
	if err != nil {
		return nil, err
	}
	var report smiReport
	if err := xml.Unmarshal(output, &report); err != nil {
		return nil, fmt.Errorf("reading its XML: %w", err)
	}
	var listing []byte
	if slices.ContainsFunc(report.Cards, func(card smiCard) bool { return len(card.Instances) > 0 }) {
		// The XML does not have the instances' UUIDs.
		listing, err = smi.run(ctx, "-L")
		if err != nil {
			return nil, err
		}
	}
	return report.readings(parseListing(string(listing)))
}

func (r smiReport) readings(listed map[instanceKey]listedInstance) (found []reading, err error) {
	// A card that has fallen off the bus has an error in place of its UUID.
	cards := slices.DeleteFunc(r.Cards, func(card smiCard) bool { return !isUUID(card.UUID) })
	for index, card := range cards {
		if card.MIGMode != "Enabled" {
			sample := card.Memory.sample(Device{card.UUID, card.Name, card.UUID})
			sample.Utilization = int(quantity(card.Utilization, "%", 1))
			found = append(found, reading{sample, index, card.computing(nil)})
			continue
		}
		for _, instance := range card.Instances {
			entry, ok := listed[instanceKey{card.UUID, instance.Index}]
			if !ok {
				return nil, fmt.Errorf("-L does not list MIG device %s of %s", instance.Index, card.UUID)
			}
			sample := instance.Memory.sample(Device{entry.uuid, card.Name + " MIG " + entry.profile, card.UUID})
			found = append(found, reading{sample, index, card.computing(&instance.smiPlace)})
		}
	}
	return found, nil
}

func (m smiMemory) sample(device Device) Sample {
	return Sample{device, Unknown, quantity(m.Used, "MiB", 1<<20), quantity(m.Total, "MiB", 1<<20)}
}

// computing counts the processes on the card, or in one place of it, that do more than draw.
func (c smiCard) computing(place *smiPlace) (count int) {
	for _, process := range c.Processes {
		if process.Type != "G" && (place == nil || *place == process.smiPlace) {
			count++
		}
	}
	return count
}

// quantity reads the likes of "42 MiB". "N/A" and errors stand in the same place.
func quantity(text, unit string, scale float64) int64 {
	digits, hasUnit := strings.CutSuffix(strings.TrimSpace(text), unit)
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if plausible := number >= 0 && number <= math.MaxUint32; !hasUnit || err != nil || !plausible {
		return Unknown
	}
	return int64(math.Round(number * scale))
}

type (
	instanceKey    struct{ card, index string }
	listedInstance struct{ uuid, profile string }
)

var (
	listedCardLine     = regexp.MustCompile(`^GPU \d+: .*\(UUID: (\S+)\)`)
	listedInstanceLine = regexp.MustCompile(`^\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: (\S+)\)`)
)

// parseListing reads `nvidia-smi -L`, where each card's line is followed by those of its instances.
func parseListing(listing string) map[instanceKey]listedInstance {
	instances, card := map[instanceKey]listedInstance{}, ""
	for line := range strings.Lines(listing) {
		if match := listedCardLine.FindStringSubmatch(line); match != nil {
			card = match[1]
		} else if match := listedInstanceLine.FindStringSubmatch(line); match != nil {
			instances[instanceKey{card, match[2]}] = listedInstance{uuid: match[3], profile: match[1]}
		}
	}
	return instances
}
