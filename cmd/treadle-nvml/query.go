//go:build cgo

package main

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const unknown = -1

// A device is a card, or an instance of a card in MIG mode.
type device struct {
	UUID        string `json:"uuid"`
	Name        string `json:"name"`
	Card        string `json:"card"`  // the UUID of the card that it is, or is part of
	Index       int    `json:"index"` // of that card, among those that can be reached
	Utilization int    `json:"utilization"`
	MemoryUsed  int64  `json:"memory_used"`
	MemoryTotal int64  `json:"memory_total"`
	Processes   int    `json:"processes"`
}

func query() ([]device, error) {
	if status := nvml.Init(); status != nvml.SUCCESS {
		return nil, fmt.Errorf("starting libnvidia-ml.so.1: %w", status)
	}
	defer nvml.Shutdown() //nolint:errcheck // the answer stands either way
	count, status := nvml.DeviceGetCount()
	if status != nvml.SUCCESS {
		return nil, fmt.Errorf("counting GPUs: %w", status)
	}
	devices, reached := []device{}, 0
	var failure error
	for index := range count {
		found, err := queryCard(index, reached)
		if err != nil {
			// It is another container's, or broken. The other cards can still be used.
			failure = fmt.Errorf("GPU %d: %w", index, err)
			continue
		}
		devices = append(devices, found...)
		reached++
	}
	if reached == 0 {
		return devices, failure
	}
	return devices, nil
}

func queryCard(index, position int) ([]device, error) {
	card, status := nvml.DeviceGetHandleByIndex(index)
	if status != nvml.SUCCESS {
		return nil, status
	}
	uuid, status := card.GetUUID()
	if status != nvml.SUCCESS {
		return nil, status
	}
	handles, err := usableParts(card)
	if err != nil {
		return nil, err
	}
	devices := make([]device, len(handles))
	for i, handle := range handles {
		devices[i], err = describe(handle)
		if err != nil {
			return nil, err
		}
		devices[i].Card, devices[i].Index = uuid, position
	}
	return devices, nil
}

// usableParts is the card itself or, in MIG mode, its instances.
func usableParts(card nvml.Device) ([]nvml.Device, error) {
	if !driverHas("nvmlDeviceGetMigMode") {
		return []nvml.Device{card}, nil
	}
	if mode, _, status := card.GetMigMode(); status != nvml.SUCCESS || mode != nvml.DEVICE_MIG_ENABLE {
		return []nvml.Device{card}, nil
	}
	slots, status := card.GetMaxMigDeviceCount()
	if status != nvml.SUCCESS {
		return nil, status
	}
	var instances []nvml.Device
	for slot := range slots {
		if instance, status := card.GetMigDeviceHandleByIndex(slot); status == nvml.SUCCESS {
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

func describe(handle nvml.Device) (device, error) {
	uuid, status := handle.GetUUID()
	if status != nvml.SUCCESS {
		return device{}, status
	}
	d := device{UUID: uuid, Utilization: unknown}
	if name, status := handle.GetName(); status == nvml.SUCCESS {
		d.Name = name
	}
	if rates, status := handle.GetUtilizationRates(); status == nvml.SUCCESS {
		d.Utilization = int(rates.Gpu)
	}
	if processes, status := handle.GetComputeRunningProcesses(); status == nvml.SUCCESS {
		d.Processes = len(processes)
	}
	d.MemoryUsed, d.MemoryTotal = memory(handle)
	return d, nil
}

func memory(handle nvml.Device) (used, total int64) {
	// The older call counts what the driver reserves as used, which nvidia-smi does not.
	if driverHas("nvmlDeviceGetMemoryInfo_v2") {
		if info, status := handle.GetMemoryInfo_v2(); status == nvml.SUCCESS {
			return int64(info.Used), int64(info.Total)
		}
	}
	if info, status := handle.GetMemoryInfo(); status == nvml.SUCCESS {
		return int64(info.Used), int64(info.Total)
	}
	return unknown, unknown
}

// Functions are bound at their first call, and calling one that an old driver lacks ends the process.
func driverHas(function string) bool {
	return nvml.Extensions().LookupSymbol(function) == nil
}
