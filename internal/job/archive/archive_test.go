package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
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

// readTree returns each file's content, and "-> target" for a link.
func readTree(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(filepath.Join(folder, name)); notLink == nil {
			files[name] = "-> " + target
		} else if !entry.IsDir() {
			text, _ := os.ReadFile(filepath.Join(folder, name))
			files[name] = string(text)
		}
		return err
	}))
	return files
}

// expectFiles packs the content, and unpacks it both as a local job and as YARN does.
func expectFiles(t *testing.T, content Content, want map[string]string) (folder string) {
	t.Helper()
	var packed bytes.Buffer
	check(t, content.WriteTarGz(&packed))
	ours, theirs := filepath.Join(t.TempDir(), "unpacked"), t.TempDir()
	check(t, OfTar(bytes.NewReader(packed.Bytes()), TarGz).Unpack(ours))
	system := exec.CommandContext(t.Context(), "tar", "-xz", "-C", theirs)
	system.Stdin = &packed
	check(t, system.Run())
	for _, folder := range []string{ours, theirs} {
		if diff := cmp.Diff(want, readTree(t, folder)); diff != "" {
			t.Error(diff)
		}
	}
	return ours
}

func zipOf(t *testing.T, entries ...[2]string) Content {
	var zipped bytes.Buffer
	writer := zip.NewWriter(&zipped)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry[0], Method: zip.Deflate}
		text, isLink := strings.CutPrefix(entry[1], "-> ")
		if isLink {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		file, _ := writer.CreateHeader(header)
		_, _ = io.WriteString(file, text)
	}
	check(t, writer.Close())
	return OfZip(bytes.NewReader(zipped.Bytes()), int64(zipped.Len()))
}

// tarOf gives each file its own name as its content.
func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, header := range headers {
		if header.Typeflag == tar.TypeReg {
			header.Size = int64(len(header.Name))
		}
		check(t, writer.WriteHeader(&header))
		_, _ = io.WriteString(writer, header.Name)
	}
	check(t, writer.Close())
	return packed.Bytes()
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644} }

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
}

func TestATreeTravelsWithWhatItLinksTo(t *testing.T) {
	source, outside := t.TempDir(), filepath.Join(t.TempDir(), "shared.py")
	check(t, os.MkdirAll(filepath.Join(source, ".git"), 0o700))
	for _, name := range []string{outside, source + "/train.py", source + "/.git/HEAD", source + "/env.zip"} {
		check(t, os.WriteFile(name, []byte(filepath.Base(name)), 0o600))
	}
	check(t, os.Symlink(outside, source+"/linked.py"))
	check(t, os.Symlink("nowhere", source+"/.#lock"))
	tree := func() Content {
		members, err := Walk(Tree{Name: ".", Path: source, Except: []string{source + "/env.zip"}})
		check(t, err)
		return OfMembers(members)
	}
	expectFiles(t, tree(), map[string]string{"train.py": "train.py", "linked.py": "shared.py"})

	var before, after bytes.Buffer
	check(t, tree().WriteTar(&before))
	check(t, os.Chtimes(outside, time.Unix(1, 0), time.Unix(1, 0)))
	check(t, tree().WriteTar(&after))
	if !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Error("a file's time changes the content hash")
	}
}

func TestArchivesKeepTheirLinks(t *testing.T) {
	expectFiles(t, zipOf(t, [2]string{"bin/python3", "-> /usr/bin/python3"}, [2]string{"lib/a.py", "a"},
		[2]string{"lib64", "-> lib"}),
		map[string]string{"bin/python3": "-> /usr/bin/python3", "lib/a.py": "a", "lib64": "-> lib"})
	packed := tarOf(t, file("./a"), hardLink("b", "./a"), hardLink("a", "a"), link("d/c", "../a"), file("./twice"),
		file("twice"))
	expectFiles(t, OfTar(bytes.NewReader(packed), Tar),
		map[string]string{"a": "./a", "b": "./a", "d/c": "-> ../a", "twice": "twice"})
}

func TestAnEntryForTheTopFolderIsSkipped(t *testing.T) {
	expectFiles(t, zipOf(t, [2]string{"/", ""}, [2]string{"a", "a"}), map[string]string{"a": "a"})
	packed := tarOf(t, tar.Header{Typeflag: tar.TypeDir, Name: "/"}, file("a"))
	if listing, err := OfTar(bytes.NewReader(packed), Tar).List(); err != nil || !listing.Irregular {
		t.Errorf("a node's tar would get it: %+v, %v", listing, err)
	}
}

func TestNothingLandsOutsideTheFolder(t *testing.T) {
	outside := t.TempDir()
	tars := map[string][]tar.Header{
		"a parent":                     {file("../escaped")},
		"a parent by a detour":         {link("a", outside+"/sub"), file("a/../escaped")},
		"an absolute name":             {file(outside + "/escaped")},
		"below a link":                 {link("a", outside), file("./a/b/escaped")},
		"over a link":                  {link("a", outside+"/escaped"), file("a")},
		"a folder over a link":         {link("a", outside), {Typeflag: tar.TypeDir, Name: "a/"}},
		"a link over a folder":         {{Typeflag: tar.TypeDir, Name: "a/"}, link("a", outside)},
		"a link as the folder itself":  {link(".", outside)},
		"a hard link out":              {hardLink("a", outside+"/escaped")},
		"a hard link to a parent":      {hardLink("a", "../escaped")},
		"a hard link through a link":   {link("a", outside), hardLink("b", "a/escaped")},
		"below a hard link to a link":  {link("a", outside), hardLink("b", "a"), file("b/escaped")},
		"a device, to which it writes": {{Typeflag: tar.TypeChar, Name: "a"}},
		"a pipe":                       {{Typeflag: tar.TypeFifo, Name: "a"}},
	}
	contents := map[string]func() Content{
		"a zip's parent": func() Content { return zipOf(t, [2]string{"../escaped", "x"}) },
		"a zip's link": func() Content {
			return zipOf(t, [2]string{"a", "-> " + outside}, [2]string{"a/escaped", "x"})
		},
	}
	for name, headers := range tars {
		contents[name] = func() Content { return OfTar(bytes.NewReader(tarOf(t, headers...)), Tar) }
	}
	for name, content := range contents {
		_, listed := content().List()
		for _, err := range []error{
			listed, content().WriteTar(io.Discard), content().Unpack(filepath.Join(t.TempDir(), "a")),
		} {
			if err == nil || !strings.Contains(err.Error(), "outside its folder") &&
				!strings.Contains(err.Error(), "is a device") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if escaped := readTree(t, outside); len(escaped) > 0 {
		t.Error(escaped)
	}
}

func TestHeadersThatTarsReadDifferentlyAreWrittenAnew(t *testing.T) {
	global := func(key string) tar.Header {
		return tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{key: "other"}}
	}
	sized := link("b", "a")
	sized.Size = 512
	for name, test := range map[string]struct {
		first     tar.Header
		irregular bool
	}{
		"a long name":        {file(strings.Repeat("n", 200)), false},
		"git's comment":      {global("comment"), false},
		"a name for all":     {global("path"), true},
		"a link with a size": {sized, true},
	} {
		packed := tarOf(t, test.first, file("a"))
		listing, err := OfTar(bytes.NewReader(packed), Tar).List()
		check(t, err)
		var rewritten bytes.Buffer
		check(t, OfTar(bytes.NewReader(packed), Tar).WriteTar(&rewritten))
		again, err := OfTar(&rewritten, Tar).List()
		check(t, err)
		if listing.Irregular != test.irregular || again.Irregular || !cmp.Equal(listing.Entries, again.Entries) {
			t.Errorf("%s: %v, and then %v", name, listing, again)
		}
	}
}

func TestADamagedArchiveIsRefused(t *testing.T) {
	var packed bytes.Buffer
	check(t, zipOf(t, [2]string{"a", "text"}).WriteTarGz(&packed))
	whole := packed.Bytes()
	wrongSum := bytes.Clone(whole)
	wrongSum[len(whole)-5] ^= 1
	for name, content := range map[string]Content{
		"cut short":     OfTar(bytes.NewReader(whole[:len(whole)/2]), TarGz),
		"its checksum":  OfTar(bytes.NewReader(wrongSum), TarGz),
		"another thing": OfZip(bytes.NewReader(whole), int64(len(whole))),
	} {
		if _, err := content.List(); err == nil {
			t.Error(name)
		}
	}
}

func TestAPathIsResolvedAsTheKernelWould(t *testing.T) {
	listing, err := OfTar(bytes.NewReader(tarOf(t,
		file("lib/real"), link("lib64", "lib"), link("bin/python", "../lib64/real"),
		link("bin/system", "/usr/bin/python3"),
		link("bin/dangling", "gone"), link("bin/up", "../../lib/real"), link("loop", "loop"),
	)), Tar).List()
	check(t, err)
	for name, want := range map[string]Destination{
		"./lib/real":   {File, "lib/real", false},
		"bin":          {Folder, "bin", false},
		"bin/python":   {File, "lib/real", true},
		"bin/system":   {Link, "/usr/bin/python3", true},
		"bin/dangling": {Missing, "bin/gone", true},
		"bin/up":       {Missing, "../lib/real", true},
		"loop":         {Missing, "loop", true},
		"tf/bin/x":     {Missing, "tf/bin/x", false},
	} {
		if got := listing.Resolve(name); got != want {
			t.Errorf("%s leads to %v", name, got)
		}
	}
}

func TestAnEnvironmentsScriptsStartTheInterpreterBesideThem(t *testing.T) {
	content := zipOf(t,
		[2]string{"env/bin/short", "#!/home/me/env/bin/python3\nbody"},
		[2]string{"env/bin/long", "#!/bin/sh\n'''exec' \"/home/my env/bin/python3\" \"$0\" \"$@\"\n' '''\nbody"},
		[2]string{"env/bin/system", "#!/usr/bin/python3\nbody"},
		[2]string{"env/bin/foreign", "#!/opt/bin/python2\nbody"},
		[2]string{"env/bin/python3", "#!/bin/sh\necho ran \"${1##*/}\" \"$2\"\n"},
	)
	listing, err := content.List()
	check(t, err)
	folder := filepath.Join(t.TempDir(), "a b")
	check(t, content.Relocated(listing).WriteTar(io.Discard))
	check(t, content.Relocated(listing).Unpack(folder))
	for _, script := range []string{"short", "long"} {
		command := exec.CommandContext(t.Context(), filepath.Join(folder, "env/bin", script), "x y")
		output, err := command.CombinedOutput()
		if string(output) != "ran "+script+" x y\n" {
			t.Errorf("%s: %q, %v", script, output, err)
		}
	}
	files := readTree(t, folder)
	if !listing.HasPinnedScripts() || !strings.HasSuffix(files["env/bin/long"], "\nbody") ||
		files["env/bin/system"] != "#!/usr/bin/python3\nbody" ||
		files["env/bin/foreign"] != "#!/opt/bin/python2\nbody" {
		t.Error(files)
	}
}
