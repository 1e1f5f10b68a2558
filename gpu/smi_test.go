package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const mib = 1 << 20

func script(t *testing.T, name, code string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+code+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func queryBySMI(t *testing.T, xmlFile, listing string) ([]reading, error) {
	t.Helper()
	code := fmt.Sprintf(`case "$*" in "-q -x") cat '%s';; -L) echo '%s';; *) exit 2;; esac`, xmlFile, listing)
	return newQuerier(Tools{SMI: script(t, smiName, code)}, nil).query(t.Context())
}

func TestSMIReport(t *testing.T) {
	got, err := queryBySMI(t, "testdata/mixed.xml", `GPU 0: A Card With A Long Name (UUID: GPU-aaaa)
GPU 2: Divided (UUID: GPU-bbbb)
  MIG 3g.20gb     Device  0: (UUID: MIG-1111)
  MIG 1g.5gb      Device  1: (UUID: MIG-GPU-bbbb/9/0)
GPU 3: Reticent (UUID: GPU-cccc)`)
	want := []reading{
		{Sample{Device{"GPU-aaaa", "A Card With A Long Name", "GPU-aaaa"}, 41, 300 * mib, 16384 * mib}, 0, 1},
		{Sample{Device{"MIG-1111", "Divided MIG 3g.20gb", "GPU-bbbb"}, Unknown, 10 * mib, 20000 * mib}, 1, 0},
		{Sample{Device{"MIG-GPU-bbbb/9/0", "Divided MIG 1g.5gb", "GPU-bbbb"}, Unknown, 4000 * mib, 5000 * mib}, 1, 1},
		{Sample{Device{"GPU-cccc", "Reticent", "GPU-cccc"}, Unknown, Unknown, Unknown}, 2, 0},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, readings (-want +got):\n%s", err, diff)
	}
	_, err = queryBySMI(t, "testdata/mixed.xml", "GPU 2: Divided (UUID: GPU-bbbb)")
	expectError(t, err, "-L does not list MIG device 0 of GPU-bbbb")
}

func TestSMIReportsOfRealCards(t *testing.T) {
	const data = "../../shared/data"
	if _, err := os.Stat(filepath.Join(data, "telegraf")); err != nil {
		t.Skip("the public test files are not beside the repository")
	}
	listing := "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-513536b6-7d19-9063-b049-1e69664bb298)"
	for i := range 4 {
		listing += fmt.Sprintf("\n  MIG 1g.20gb     Device  %d: (UUID: MIG-0000000%[1]d)", i)
	}
	for file, want := range map[string][]string{
		"hadoop/nvidia-smi-sample-xml-output": {
			"GPU-28604e81 Tesla P100-PCIE-12GB: 0%, 0 of 12193 MiB, 0 computing",
			"GPU-46915a82 Tesla P100-PCIE-12GB: 10%, 0 of 12193 MiB, 0 computing",
		},
		"telegraf/a100-sxm4-v12.xml": {
			"MIG-00000000 NVIDIA A100-SXM4-80GB MIG 1g.20gb: -1%, 12 of 19968 MiB, 0 computing",
			"MIG-00000001 NVIDIA A100-SXM4-80GB MIG 1g.20gb: -1%, 12 of 19968 MiB, 0 computing",
			"MIG-00000002 NVIDIA A100-SXM4-80GB MIG 1g.20gb: -1%, 12 of 19968 MiB, 0 computing",
			"MIG-00000003 NVIDIA A100-SXM4-80GB MIG 1g.20gb: -1%, 12 of 19968 MiB, 0 computing",
		},
		"telegraf/a10g.xml":             {"GPU-9a9a6c50 NVIDIA A10G: 0%, 22 of 23028 MiB, 0 computing"},
		"telegraf/gtx-1070-ti.xml":      {"GPU-f9ba66fc GeForce GTX 1070 Ti: 0%, 42 of 4096 MiB, 0 computing"},
		"telegraf/quadro-p2000-v12.xml": {"GPU-396caaed Quadro P2000: 0%, 1 of 5120 MiB, 0 computing"},
		"telegraf/rtx-3060-v12.xml": {
			"GPU-d6889ff6 NVIDIA GeForce RTX 3060: 0%, 116 of 12288 MiB, 0 computing",
		},
		"telegraf/rtx-3080-v13.xml": {
			"GPU-19d6d965 NVIDIA GeForce RTX 3080: 65%, 9184 of 10240 MiB, 0 computing",
		},
		"telegraf/rtx-4000-sff-ada-v13.xml": {
			"GPU-37037c3f NVIDIA RTX 4000 SFF Ada Generation: 0%, 3534 of 20475 MiB, 2 computing",
		},
		"telegraf/tesla-t4.xml": {"GPU-d37e67a5 Tesla T4: 0%, 1032 of 15360 MiB, 1 computing"},
	} {
		found, err := queryBySMI(t, filepath.Join(data, file), listing)
		var got []string
		for _, r := range found {
			got = append(got, fmt.Sprintf("%.12s %s: %d%%, %d of %d MiB, %d computing",
				r.UUID, r.Name, r.Utilization, r.MemoryUsed/mib, r.MemoryTotal/mib, r.Processes))
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, readings (-want +got):\n%s", file, err, diff)
		}
	}
}

func TestSMIIsFoundByPathFolderOrName(t *testing.T) {
	usual, renamed := script(t, smiName, ""), script(t, "site-smi", "")
	environ := []string{"PATH=" + filepath.Dir(usual) + ":" + filepath.Dir(renamed)}
	for setting, want := range map[string]string{
		"": usual, smiName: usual, filepath.Dir(usual): usual, renamed: renamed, "site-smi": renamed, "absent-smi": "",
	} {
		if got := findSMI(setting, environ); got != want {
			t.Errorf("%q gave %q, want %q", setting, got, want)
		}
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
