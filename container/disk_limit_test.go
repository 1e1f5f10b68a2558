package container

import (
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

func TestTheCacheKeepsToTheNodeManagersOwnLimit(t *testing.T) {
	const key = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
	for want, set := range map[float64][2]string{0.9: {}, 0.75: {"75.0", "95"}, 0.5: {"", "50"}} {
		if got := diskLimit(hadoopconf.Conf{key: set[0]}, hadoopconf.Conf{key: set[1]}); got != want {
			t.Errorf("%q gives %v", set, got)
		}
	}
}
