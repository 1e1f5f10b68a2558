package manage

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/treadle-ml/treadle/internal/client/staging"
)

const (
	pointerVersion = 1
	pointerLife    = 90 * 24 * time.Hour
)

// A pointer says where a job is that settings have put elsewhere than the defaults would. It is a
// convenience, so whatever goes wrong with one is as if there were none.
type pointer struct {
	Version int    `json:"version"`
	Folder  string `json:"folder"`
	History string `json:"history"`
	// FileSystem tells one cluster's jobs from another's.
	FileSystem  string   `json:"file_system"`
	HadoopFiles []string `json:"hadoop_files,omitempty"`

	written time.Time
}

// pointerFolder is empty for a user without a home.
func pointerFolder() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".treadle", "pointers")
}

// Remember lets later commands on this machine find a job without its settings.
func Remember(manifest *staging.Manifest) {
	spec, folder := manifest.Spec, pointerFolder()
	if folder == "" || spec.StagingDir == "" && spec.HistoryDir == "" && len(spec.HadoopFiles) == 0 {
		return
	}
	p := pointer{
		Version:    pointerVersion,
		Folder:     manifest.Folder,
		History:    manifest.History,
		FileSystem: manifest.Hadoop.DefaultFS(),
	}
	for _, file := range spec.HadoopFiles {
		if absolute, err := filepath.Abs(localPath(file)); err == nil {
			p.HadoopFiles = append(p.HadoopFiles, absolute)
		}
	}
	if content, err := json.Marshal(p); err == nil && os.MkdirAll(folder, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(folder, manifest.ID), content, 0o600)
	}
	livePointers()
}

// livePointers removes those that have expired, and returns the ids of the others.
func livePointers() (ids []string) {
	folder := pointerFolder()
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil || !staging.IsJobID(entry.Name()):
		case time.Since(info.ModTime()) > pointerLife:
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		default:
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

func readPointer(id string) (p pointer, found bool) {
	folder := pointerFolder()
	if folder == "" {
		return p, false
	}
	info, err := os.Stat(filepath.Join(folder, id))
	if err != nil {
		return p, false
	}
	content, err := os.ReadFile(filepath.Join(folder, id))
	p.written = info.ModTime()
	found = err == nil && json.Unmarshal(content, &p) == nil && p.Version == pointerVersion
	return p, found
}
