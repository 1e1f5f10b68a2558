package staging

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/archive"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const week = 7 * 24 * time.Hour

var large = strings.Repeat("x", largeBytes)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A user submits jobs from a home of their own, which is the working directory.
type user struct {
	*testing.T
	home  string
	store *storage.Store
	local bool
	jobs  int
	// clock is ahead, so that files which have just been written are older than timeGranularity.
	clock time.Time
}

func newUser(t *testing.T) *user {
	u := &user{T: t, home: t.TempDir(), store: local.NewStore(), local: true, clock: time.Now().Add(time.Minute)}
	t.Chdir(u.home)
	t.Setenv("XDG_CACHE_HOME", filepath.Join(u.home, ".cache"))
	u.write("install/bin/treadle", "binary")
	u.write("install/python/treadle/lib/libtreadle_client.so", "library")
	return u
}

func (u *user) write(name, content string) string {
	check(u.T, os.MkdirAll(filepath.Dir(name), 0o700))
	check(u.T, os.WriteFile(name, []byte(content), 0o600))
	return filepath.Join(u.home, name)
}

// pack makes an archive of names and contents in turn, where "-> target" is a link.
func (u *user) pack(name string, entries ...string) string {
	var packed bytes.Buffer
	if strings.HasSuffix(name, ".zip") {
		writer := zip.NewWriter(&packed)
		for i := 0; i < len(entries); i += 2 {
			header := &zip.FileHeader{Name: entries[i]}
			text, isLink := strings.CutPrefix(entries[i+1], "-> ")
			if isLink {
				header.SetMode(fs.ModeSymlink | 0o777)
			}
			file, _ := writer.CreateHeader(header)
			_, _ = io.WriteString(file, text)
		}
		check(u.T, writer.Close())
		return u.write(name, packed.String())
	}
	compressor := gzip.NewWriter(&packed)
	writer := tar.NewWriter(compressor)
	if strings.HasSuffix(name, ".tar") {
		writer = tar.NewWriter(&packed)
	}
	for i := 0; i < len(entries); i += 2 {
		header := &tar.Header{Name: entries[i], Mode: 0o644, Size: int64(len(entries[i+1]))}
		if target, isLink := strings.CutPrefix(entries[i+1], "-> "); isLink {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, target, 0
		}
		check(u.T, writer.WriteHeader(header))
		_, _ = io.WriteString(writer, entries[i+1])
	}
	check(u.T, writer.Close())
	if !strings.HasSuffix(name, ".tar") {
		check(u.T, compressor.Close())
	}
	return u.write(name, packed.String())
}

func running(command string) *jobspec.Spec {
	interpreter, _, _ := strings.Cut(command, " ")
	return &jobspec.Spec{Interpreter: interpreter, CacheRetention: week, Types: []jobspec.TaskType{
		{Name: jobspec.ParameterServer, Instances: 1, Command: "true"},
		{Name: jobspec.Worker, Instances: 1, Command: command},
	}}
}

func shipping(items ...string) *jobspec.Spec {
	spec := running("true")
	spec.Files = []jobspec.FileList{{Origin: "tony.containers.resources", Items: items}}
	return spec
}

func (u *user) inspect(spec *jobspec.Spec) (*Plan, error) {
	bundle, err := findBundle(filepath.Join(u.home, "install/bin/treadle"))
	check(u.T, err)
	u.jobs++
	manifest := &jobmanifest.Manifest{
		ID: fmt.Sprintf("local_1_%d", u.jobs), Submitted: u.clock, Local: u.local, Spec: spec, Base: u.home,
	}
	return newPlan(u.store, manifest, u.home).inspect(u.Context(), bundle, io.Discard)
}

func (u *user) plan(spec *jobspec.Spec) *Plan {
	u.Helper()
	plan, err := u.inspect(spec)
	check(u.T, err)
	return plan
}

func (u *user) stage(spec *jobspec.Spec) *jobmanifest.Manifest {
	u.Helper()
	plan := u.plan(spec)
	check(u.T, plan.Stage(u.Context(), io.Discard))
	return plan.manifest
}

func (u *user) expectRefusal(spec *jobspec.Spec, want string) {
	u.Helper()
	_, err := u.inspect(spec)
	_, isUsage := errors.AsType[jobspec.UsageError](err)
	if !isUsage || !strings.Contains(strings.ReplaceAll(err.Error(), u.home+"/", ""), want) {
		u.Errorf("got %v, want %q", err, want)
	}
}

// container returns the content of each file that a task gets, apart from Treadle's.
func (u *user) container(manifest *jobmanifest.Manifest, taskType string) map[string]string {
	u.Helper()
	folder, files := u.TempDir(), map[string]string{}
	for _, file := range manifest.FilesFor(taskType) {
		if !file.Master {
			check(u.T, localize.File(u.Context(), u.store, file, folder))
		}
	}
	members, err := archive.Walk(archive.Tree{Name: ".", Path: folder})
	check(u.T, err)
	for _, member := range members {
		if content, err := os.ReadFile(member.Path); err == nil {
			files[member.Name] = string(content)
		}
	}
	return files
}

func fileNamed(manifest *jobmanifest.Manifest, name string) jobmanifest.File {
	for _, file := range manifest.Files {
		if file.Name == name {
			return file
		}
	}
	return jobmanifest.File{}
}

// age moves back the time of everything in the folders.
func (u *user) age(by time.Duration, folders ...string) {
	for _, folder := range folders {
		check(u.T, filepath.Walk(folder, func(name string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			return os.Chtimes(name, time.Time{}, info.ModTime().Add(-by))
		}))
	}
}

// inBothModes runs a test for a local job, and for a cluster whose staging folder is on this machine.
func inBothModes(t *testing.T, test func(*user)) {
	for name, local := range map[string]bool{"local": true, "yarn": false} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.local = local
			test(u)
		})
	}
}
