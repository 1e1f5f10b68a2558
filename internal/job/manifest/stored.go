package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Initialize makes the manifest ready to be saved: it sets the version, a new key, and the job's own folders within
// the two that Folders returns. The manifest must have its ID by now.
func (m *Manifest) Initialize(jobs, histories string) {
	m.Version = manifestVersion
	m.Key = control.NewKey()
	m.Folder = storage.Join(jobs, m.ID)
	m.History = storage.Join(histories, m.ID)
}

// Save sets Files to the manifest, the key and the given files, and writes the manifest to the job's staging folder.
func (m *Manifest) Save(ctx context.Context, store *storage.Store, files []File) error {
	stored := storage.Join(m.Folder, manifestFile)
	m.Files = append([]File{
		{Name: manifestName, Path: stored, Master: true},
		{Name: keyName, Path: storage.Join(m.Folder, keyFile), Master: true},
	}, files...)
	return store.Write(ctx, stored, func(to io.Writer) error { return json.NewEncoder(to).Encode(m) })
}

// SaveKey writes the key to the job's staging folder.
func (m *Manifest) SaveKey(ctx context.Context, store *storage.Store) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, keyFile), m.Key[:])
}

// Load reads the manifest, the key and the tokens in a container's working directory.
func Load(workDir string) (*Manifest, error) {
	content, err := os.ReadFile(filepath.Join(workDir, manifestName))
	if err != nil {
		return nil, fmt.Errorf("this command is for a job's containers; run `treadle submit`: %w", err)
	}
	key, err := os.ReadFile(filepath.Join(workDir, keyName))
	if err != nil {
		return nil, err
	}
	manifest, err := decode(content, key)
	if err != nil {
		return nil, err
	}
	return manifest, manifest.loadCredentials()
}

// Fetch reads the manifest and the key in a job's folder on storage. Once the job has ended, the
// error matches fs.ErrNotExist.
func Fetch(ctx context.Context, store *storage.Store, folder string) (*Manifest, error) {
	content, err := store.ReadFile(ctx, storage.Join(folder, manifestFile))
	if err != nil {
		return nil, err
	}
	key, err := store.ReadFile(ctx, storage.Join(folder, keyFile))
	if err != nil {
		return nil, err
	}
	// A manifest says where to connect, and which folders to write and remove, so another user must not control it.
	if err := store.CheckOwners(ctx, storage.Join(folder, manifestFile)); err != nil {
		return nil, err
	}
	return decode(content, key)
}

func decode(content, key []byte) (*Manifest, error) {
	manifest := &Manifest{}
	if err := json.Unmarshal(content, manifest); err != nil || manifest.Version != manifestVersion {
		return nil, errors.New("the job's manifest is damaged, or of another version of Treadle")
	}
	if copy(manifest.Key[:], key) != len(manifest.Key) {
		return nil, errors.New("the job's key is cut short")
	}
	return manifest, nil
}
