//go:build cgo

// Command treadle-nvml prints this node's GPUs and their use as JSON, for package gpu to read.
//
// It is a program of its own because NVIDIA's library needs cgo, which the static treadle binary
// does without, and because a sick driver can hang or crash whatever calls it.
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "treadle-nvml takes no arguments. It prints this node's GPUs and their use as JSON.")
		os.Exit(2)
	}
	devices, err := query()
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(devices)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
