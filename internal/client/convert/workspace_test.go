package convert

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/tfrecord"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A tree is files by their relative paths.
type tree = map[string]string

// A workspace is a folder in which conversions run.
type workspace struct {
	*testing.T
	root     string
	ctx      context.Context
	warnings []string
}

func newWorkspace(t *testing.T, files tree) *workspace {
	s := &workspace{T: t, root: t.TempDir(), ctx: t.Context()}
	s.put(files)
	return s
}

func (s *workspace) path(name string) string { return filepath.Join(s.root, name) }

func (s *workspace) put(files tree) {
	for name, content := range files {
		must(0, os.MkdirAll(filepath.Dir(s.path(name)), 0o777))
		must(0, os.WriteFile(s.path(name), []byte(content), 0o666))
	}
}

// try takes the sources and the destination with spaces between them.
func (s *workspace) try(paths string, options Options) error {
	for name := range strings.FieldsSeq(paths) {
		options.Sources = append(options.Sources, s.path(name))
	}
	last := len(options.Sources) - 1
	options.Sources, options.Destination, s.warnings = options.Sources[:last], options.Sources[last], nil
	if options.Compression.Name == "" {
		options.Compression = must(codec.FindCompression("none"))
	}
	if options.Warn == nil {
		options.Warn = func(message string) { s.warnings = append(s.warnings, message) }
	}
	_, err := Run(s.ctx, local.NewStore(), options)
	return err
}

// convert returns what the destination holds.
func (s *workspace) convert(paths string, options Options) tree {
	s.Helper()
	if err := s.try(paths, options); err != nil {
		s.Fatalf("%s: %v", paths, err)
	}
	return s.read(paths[strings.LastIndex(paths, " ")+1:])
}

// refuse also makes sure that nothing has changed.
func (s *workspace) refuse(paths string, options Options, want string) {
	s.Helper()
	before, entries := s.read("."), len(must(os.ReadDir(s.root)))
	if err := s.try(paths, options); err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("%s: got %v, want %s", paths, err, want)
	}
	s.same(before, s.read("."))
	s.same(entries, len(must(os.ReadDir(s.root))))
}

func (s *workspace) read(folder string) tree {
	files, system := tree{}, os.DirFS(s.path(folder))
	must(0, fs.WalkDir(system, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = string(must(fs.ReadFile(system, name)))
		}
		return err
	}))
	return files
}

func (s *workspace) same(want, got any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%.2000s", diff)
	}
}

func (s *workspace) warned(wanted ...string) {
	s.Helper()
	if !slices.EqualFunc(s.warnings, wanted, strings.Contains) {
		s.Errorf("got the warnings %q, want %q", s.warnings, wanted)
	}
}

func joined(files tree) (content string) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content += files[name]
	}
	return content
}

func gzipped(plain string) string {
	var file bytes.Buffer
	writer := must(gzip.NewWriterLevel(&file, gzip.NoCompression))
	must(io.WriteString(writer, plain))
	must(0, writer.Close())
	return file.String()
}

func zipped(files tree) string {
	var file bytes.Buffer
	writer := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(io.WriteString(must(writer.CreateHeader(&zip.FileHeader{Name: name})), files[name]))
	}
	must(0, writer.Close())
	return file.String()
}

func arrayOf(content string, sizes ...uint32) string {
	return string(must(binary.Append([]byte{0, 0, 8, byte(len(sizes))}, binary.BigEndian, sizes))) + content
}

func recordsOf(examples ...tfrecord.Example) string {
	var file []byte
	for _, each := range examples {
		file = tfrecord.Append(file, must(each.Marshal()))
	}
	return string(file)
}

func examplesIn(file string) (examples []tfrecord.Example) {
	for reader := tfrecord.NewReader(strings.NewReader(file)); ; {
		payload, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return examples
		}
		examples = append(examples, must(tfrecord.ParseExample(must(payload, err))))
	}
}
