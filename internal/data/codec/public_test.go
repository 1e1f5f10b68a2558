package codec

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"testing"
)

func TestOtherPeoplesFiles(t *testing.T) {
	data := os.DirFS("../../../../shared/data")
	if _, err := fs.Stat(data, "hadoop"); err != nil {
		t.Skip("the public test files are not beside the repository")
	}
	content := func(name string) []byte { return must(fs.ReadFile(data, name)) }
	const misnamed = "dareblopy/test-small-gzip-r00.tfrecords"
	wanted := map[string][]byte{
		"hadoop/test_file.txt.zst":               content("hadoop/test_file.txt"),
		"snzip/hadoop-snappy/alice29.txt.snappy": content("snzip/plain/alice29.txt"),
		misnamed: must(
			io.ReadAll(must(zlib.NewReader(bytes.NewReader(content(misnamed)))))),
	}
	for _, name := range must(fs.Glob(data, "hadoop/*.bz2")) {
		wanted[name] = must(io.ReadAll(bzip2.NewReader(bytes.NewReader(content(name)))))
	}
	for _, name := range slices.Concat(must(fs.Glob(data, "*/*.gz")), must(fs.Glob(data, "*/*/*.gz"))) {
		wanted[name] = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(content(name))))))
	}
	must(0, fs.WalkDir(data, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, compressed := wanted[name]
		if !compressed {
			want = content(name)
		}
		names := []string{name, "part-0"}
		// Hadoop's Snappy has no magic number, and the first bytes of these could be its lengths.
		if suffix := path.Ext(name); suffix != ".crc" && suffix != ".encrypted" {
			names = append(names, "wrong.snappy")
		}
		for _, as := range names {
			if got := read(content(name), as); !got.is(want, compressed) {
				t.Errorf("%s named %s: got %v", name, as, got)
			}
		}
		return nil
	}))
}
