package storage

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// AdoptCloudSettings gives this process those of a job's variables that say how to reach S3 and
// GCS. The SDKs take them from nowhere but the environment, when a bucket is first used.
func AdoptCloudSettings(variables map[string]string) error {
	for name, value := range variables {
		if IsCloudSetting(name) {
			if err := os.Setenv(name, value); err != nil {
				return fmt.Errorf("cannot set %s: %w", name, err)
			}
		}
	}
	return nil
}

// IsCloudSetting says whether an environment variable is one that the S3 or GCS client reads.
func IsCloudSetting(name string) bool {
	return strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "GOOGLE_") ||
		slices.Contains([]string{"STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", "GCE_METADATA_HOST"}, name)
}
