package staging

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/archive"
	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Inputs are the local files of a job. Source and Venv may be empty.
type Inputs struct {
	// Binary and Package are the bundle: the treadle command and the Python package's folder.
	Binary, Package string
	// Source is a folder or a zip, and Venv a zip or a tar.gz.
	Source, Venv string
}

// Stage uploads a job's files, and completes its manifest with them, its folders and a new key.
// Home is the submitter's, where the staging folder is by default.
func Stage(ctx context.Context, store *storage.Store, manifest *Manifest, home string, inputs Inputs) error {
	root := storage.Resolve(manifest.Base, cmp.Or(manifest.Spec.StagingDir, storage.Join(home, ".treadle")))
	histories := storage.Resolve(manifest.Base, cmp.Or(manifest.Spec.HistoryDir, storage.Join(root, "history")))
	manifest.Version, manifest.Key = manifestVersion, control.NewKey()
	manifest.Folder, manifest.History = storage.Join(root, "jobs", manifest.ID), storage.Join(histories, manifest.ID)
	stager := stager{store, manifest, storage.Join(root, "cache")}
	for _, folder := range []string{root, stager.cache, manifest.Folder, manifest.History} {
		err := store.MakePrivateFolder(ctx, folder)
		if _, refused := errors.AsType[*fs.PathError](err); refused {
			return jobspec.Usagef("%w; set treadle.staging.dir and treadle.history.dir to folders that you can write", err)
		} else if err != nil {
			return err
		}
	}

	bundle := archive.OfTrees(archive.Tree{Name: "bin/treadle", Path: inputs.Binary}, archive.Tree{Name: "python/treadle", Path: inputs.Package})
	if err := stager.addCached(ctx, File{Name: BundleName}, bundle.WriteTar, bundle.WriteTarGz); err != nil {
		return err
	}
	if inputs.Venv != "" {
		content := copyOf(inputs.Venv)
		if isZip(inputs.Venv) {
			content = archive.OfZip(inputs.Venv).WriteTarGz
		}
		if err := stager.addCached(ctx, File{Name: jobspec.VenvDir, TasksOnly: true}, copyOf(inputs.Venv), content); err != nil {
			return err
		}
	}
	if inputs.Source != "" {
		source := archive.OfTrees(archive.Tree{Name: ".", Path: inputs.Source, Except: []string{root, histories}})
		if isZip(inputs.Source) {
			source = archive.OfZip(inputs.Source)
		}
		if err := stager.add(ctx, File{Name: SourceName, Archive: true, TasksOnly: true}, "src.tar.gz", source.WriteTarGz); err != nil {
			return err
		}
	}
	if err := stager.add(ctx, File{Name: keyName}, "key", func(to io.Writer) error {
		_, err := to.Write(manifest.Key[:])
		return err
	}); err != nil {
		return err
	}
	return stager.add(ctx, File{Name: manifestName}, "job.json", func(to io.Writer) error { return json.NewEncoder(to).Encode(manifest) })
}

func isZip(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".zip") }

func copyOf(name string) func(io.Writer) error {
	return func(to io.Writer) error {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // it was only read
		_, err = io.Copy(to, file)
		return err
	}
}

type stager struct {
	store    *storage.Store
	manifest *Manifest
	cache    string
}

// add lists the file before it writes it, so that the manifest can list itself.
func (s stager) add(ctx context.Context, file File, storedName string, content func(io.Writer) error) error {
	file.Path = storage.Join(s.manifest.Folder, storedName)
	s.manifest.Files = append(s.manifest.Files, file)
	return s.store.Write(ctx, file.Path, content)
}

// addCached writes an archive unless one of the same identity is there.
func (s stager) addCached(ctx context.Context, file File, identity, content func(io.Writer) error) error {
	digest := sha256.New()
	if err := identity(digest); err != nil {
		return err
	}
	entry := storage.Join(s.cache, hex.EncodeToString(digest.Sum(nil)[:16]))
	file.Path, file.Archive, file.Cached = storage.Join(entry, strings.Trim(file.Name, "_")+".tar.gz"), true, true
	s.manifest.Files = append(s.manifest.Files, file)
	if err := s.store.WriteFile(ctx, entry+".used", []byte(s.manifest.Submitted.UTC().Format(time.RFC3339)+"\n")); err != nil {
		return err
	}
	return s.store.WriteOnce(ctx, file.Path, content)
}
