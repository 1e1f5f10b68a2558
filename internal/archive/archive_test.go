package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// roundTrip returns each unpacked file's content, and "-> target" for a link.
func roundTrip(t *testing.T, content Content) (map[string]string, error) {
	var packed bytes.Buffer
	folder, files := filepath.Join(t.TempDir(), "unpacked"), map[string]string{}
	if err := content.WriteTarGz(&packed); err != nil {
		return nil, err
	}
	if err := Unpack(&packed, folder); err != nil {
		return nil, err
	}
	return files, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(filepath.Join(folder, name)); notLink == nil {
			files[name] = "-> " + target
		} else if !entry.IsDir() {
			text, _ := os.ReadFile(filepath.Join(folder, name))
			files[name] = string(text)
		}
		return err
	})
}

func zipOf(t *testing.T, entries ...[2]string) Content {
	var zipped bytes.Buffer
	writer := zip.NewWriter(&zipped)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry[0]}
		text, isLink := strings.CutPrefix(entry[1], "-> ")
		if isLink {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		file, _ := writer.CreateHeader(header)
		_, _ = io.WriteString(file, text)
	}
	name := filepath.Join(t.TempDir(), "a.zip")
	check(t, writer.Close())
	check(t, os.WriteFile(name, zipped.Bytes(), 0o600))
	return OfZip(name)
}

func TestATreeTravelsWithWhatItLinksTo(t *testing.T) {
	source, outside := t.TempDir(), filepath.Join(t.TempDir(), "shared.py")
	check(t, os.MkdirAll(filepath.Join(source, ".git"), 0o700))
	for _, name := range []string{outside, source + "/train.py", source + "/.git/HEAD"} {
		check(t, os.WriteFile(name, []byte(filepath.Base(name)), 0o600))
	}
	check(t, os.Symlink(outside, source+"/linked.py"))
	check(t, os.Symlink("nowhere", source+"/.#lock"))
	tree := OfTrees(Tree{Name: ".", Path: source})
	got, err := roundTrip(t, tree)
	if diff := cmp.Diff(map[string]string{"train.py": "train.py", "linked.py": "shared.py"}, got); diff != "" || err != nil {
		t.Error(err, diff)
	}

	var before, after bytes.Buffer
	check(t, tree.WriteTar(&before))
	check(t, os.Chtimes(outside, time.Unix(1, 0), time.Unix(1, 0)))
	check(t, tree.WriteTar(&after))
	if !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Error("a file's time changes the content hash")
	}
}

func TestAZipKeepsItsLinks(t *testing.T) {
	got, err := roundTrip(t, zipOf(t, [2]string{"bin/python3", "-> /usr/bin/python3"}, [2]string{"lib/a.py", "a"}, [2]string{"lib64", "-> lib"}))
	if diff := cmp.Diff(map[string]string{"bin/python3": "-> /usr/bin/python3", "lib/a.py": "a", "lib64": "-> lib"}, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestNothingLandsOutsideTheFolder(t *testing.T) {
	outside := t.TempDir()
	for _, content := range []Content{
		zipOf(t, [2]string{"../escaped", "x"}),
		zipOf(t, [2]string{outside + "/escaped", "x"}),
		zipOf(t, [2]string{"link", "-> " + outside}, [2]string{"link/escaped", "x"}),
	} {
		if err := content.WriteTar(io.Discard); err == nil || !strings.Contains(err.Error(), "outside its folder") {
			t.Errorf("a zip was repacked: %v", err)
		}
	}
	_, err := roundTrip(t, func(entries *tar.Writer) error {
		check(t, entries.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside}))
		return entries.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "link/escaped"})
	})
	if escaped, _ := os.ReadDir(outside); err == nil || len(escaped) > 0 {
		t.Errorf("a tar was unpacked: %v, %v", err, escaped)
	}
}
