package manifest

import (
	"fmt"
	"slices"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// File is a staged file that containers get.
type File struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Archive bool   `json:"archive,omitempty"`
	// Cached files may be kept on a node from one job to the next.
	Cached bool `json:"cached,omitempty"`
	// Master files go to the master as well as to tasks.
	Master bool `json:"master,omitempty"`
	// Type is the task type that gets the file, and empty for all.
	Type string `json:"type,omitempty"`
	// Marker is set for an entry of the cache. It is the file whose time says when the entry was last used.
	Marker string `json:"marker,omitempty"`
	// Ready says that Path is already unpacked, so that a local job's container only has to link to it.
	Ready bool `json:"ready,omitempty"`
	// Size and ModTime are set for a file that stays where its owner keeps it. They make YARN refuse any version but
	// the one that the client has checked.
	Size    int64     `json:"size,omitempty"`
	ModTime time.Time `json:"mod_time,omitzero"`
}

// FilesFor lists the files that a task of the given type gets. The type "" stands for the master.
func (m *Manifest) FilesFor(taskType string) []File {
	return SelectFor(taskType, m.Files, func(file File) File { return file })
}

// SelectFor is FilesFor over any values that each describe a File. A file for one type of task hides the file of the
// same name that is for every type.
func SelectFor[T any](taskType string, all []T, fileOf func(T) File) []T {
	ownNames := map[string]bool{}
	for _, each := range all {
		if file := fileOf(each); file.Type == taskType {
			ownNames[file.Name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool {
		file := fileOf(each)
		isForTask := taskType != "" && (file.Type == taskType || file.Type == "" && !ownNames[file.Name])
		return !file.Master && !isForTask
	})
}

// IsManifestOrKey is true of the two files that Load reads.
func (f File) IsManifestOrKey() bool { return f.Name == manifestName || f.Name == keyName }

// HostedLogPrefix starts the names of the logs of a task that runs in the master's container. Those logs have no
// folder of their own, because YARN's log aggregation skips folders.
func HostedLogPrefix(task jobspec.TaskID) string { return fmt.Sprintf("%s-%d.", task.Type, task.Index) }
