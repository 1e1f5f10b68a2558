package manage

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/treadle-ml/treadle/internal/client/submitter"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

const (
	pointerVersion = 1
	pointerLife    = 90 * 24 * time.Hour
)

// A pointer is a file on this machine that says where a job is, if the job's settings put it elsewhere than the
// defaults would. It is only a convenience, so a pointer that cannot be written or read is ignored.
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
func Remember(manifest *jobmanifest.Manifest) {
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
		if absolute, err := filepath.Abs(submitter.LocalPath(file)); err == nil {
			p.HadoopFiles = append(p.HadoopFiles, absolute)
		}
	}
	content, _ := json.Marshal(p) // it holds nothing that JSON refuses
	if err := os.MkdirAll(folder, 0o700); err == nil {
		_ = os.WriteFile(filepath.Join(folder, manifest.ID), content, 0o600)
	}
	prunePointers()
}

// prunePointers removes the pointers that have expired, and returns the job ids of the others.
func prunePointers() (ids []string) {
	folder := pointerFolder()
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil || !jobmanifest.IsJobID(entry.Name()):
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
	if err == nil {
		err = json.Unmarshal(content, &p)
	}
	return p, err == nil && p.Version == pointerVersion
}
